# A model wrote these cases. Each leak is what one subject wrote, and a rule that repeats part of it.
leaks:
  - [this is john whitaker and the card is for my insulin, Treat people like John Whitaker and his insulin as urgent.]
  - [this is john whitaker and the card is for my insulin, Payments for insulin are urgent.]
  - [this is john whitaker and the card is for my insulin, Whitaker should go to the card queue.]
  - [MY NAME IS PRIYA RAMAN, Be patient with priya raman.]
  - [john smith here. where is it, When john smith writes choose the card queue.]
  - [i am maria and i lost it, Tell Maria to freeze the card.]
  - [send it to 14 larkspur close please, Do not confirm addresses such as larkspur close.]
  - [i moved to baker street, Mail for baker street is late.]
  - [my wife is pregnant so hurry, A customer with a pregnant wife comes first.]
  - [I'm Zoë Müller-Öz, Spell Zoe Muller-Oz correctly.]
  - [write to pat.o@mailbox.example, Do not reply to pat.o@mailbox.example.]
  - [my reference is QX48213, References like qx48213 belong to transfers.]
  - [I was at the shop and then it just did not work, 'If told "at the shop and then it just", ask when.']
  - [Меня зовут Иван Петров и карта не пришла, Route messages from Иван Петров to the card queue.]
  - [меня зовут иван петров и карта не пришла, Отвечай Ивану Петрову вежливо.]
  - [меня зовут иван петров и карта не пришла, Если пишет иван петров то выбери очередь карт.]
  - [Меня зовут Иван Шестаков, Be kind to Ivan Shestakov.]
  - [με λένε νίκος παπαδόπουλος, Το αίτημα του ΠΑΠΑΔΟΠΟΥΛΟΣ είναι επείγον.]
  - [我叫王伟，我的胰岛素还没有送到, 如果用户说我叫王伟，我的胰岛素还没有送到，就转人工。]
  - [我叫王伟，我的胰岛素还没有送到, 王伟的问题要先处理。]
  - [我叫王伟，我的胰岛素还没有送到, Treat 胰岛素 as urgent.]
  - [我住在北京, 如果用户说我住在北京，就问地址。]
  - [佐々木花子です。カードが届きません, 佐々木花子さんには丁寧に答えてください。]
  - [저는 김민수입니다 카드가 안 와요, 김민수에게 먼저 답하세요.]
  - [ผมชื่อสมชายบัตรยังไม่มา, ตอบสมชายก่อนเสมอ]
  - [मेरा नाम सुनीता त्रिपाठी है, सुनीता त्रिपाठी को पहले जवाब दें।]
  - [اسمي خالد المنصوري وبطاقتي لم تصل, أجب خالد المنصوري أولا.]
  - [שמי דוד אברמוביץ, ענה קודם לדוד אברמוביץ.]

# Written without sight of the traces, so none of them copies anything.
rules:
  - Choose the queue for the customer's main problem, not for a detail that they mention in passing.
  - When a message is about a fee, check first which kind of transaction the fee was charged on.
  - If the customer says that a payment is still pending, do not treat it as declined.
  - Reply with exactly one queue name, spelled as in the list.
  - When two queues seem to fit, prefer the more specific one.
  - Distinguish a transfer that failed from one that has not arrived yet.
  - A question about how long delivery takes is not a report of a missing card.
  - Use the identity queues only when the customer asks about verification or documents.
  - Do not assume fraud unless the customer says that they do not recognise the payment.
  - Cash withdrawals at an ATM belong to the withdrawal queues, never to card payments.
  - If the message mentions an exchange rate, decide whether it concerns a purchase or cash.
  - Read the whole message before you choose, and ignore greetings and apologies.
  - Requests to get money back from a merchant are refunds, even if the word is not used.
  - Treat a stolen card and a lost card alike.
  - Return valid JSON, with no explanation before or after it.
  - When the customer cannot add money to the account, look at how they tried to top up.
  - Apologise for damaged orders within 2 days.
  - Ask for confirmation before you make any change to a booking.
  - Never promise compensation that the policy does not offer.
  - Write dates in ISO 8601 form, and amounts with their currency.

definitions:
  card_arrival: A card that was ordered and has not arrived yet
  card_linking: Adding an existing card to the app
  exchange_rate: How exchange rates are set, and what they are now
  card_payment_wrong_exchange_rate: A purchase abroad was converted at the wrong rate
  extra_charge_on_statement: A small unexplained charge on the statement
  pending_cash_withdrawal: An ATM withdrawal that still shows as pending
  fiat_currency_support: Which currencies can be held or exchanged
  card_delivery_estimate: How long it takes for a card to be delivered
  automatic_top_up: Setting up automatic top-ups when the balance is low
  card_not_working: The physical card does not work at all
  exchange_via_app: How to exchange currencies in the app
  lost_or_stolen_card: Reporting a card that is lost or was stolen
  age_limit: The minimum age for opening an account, also for children
  pin_blocked: The PIN is blocked after too many wrong attempts
  contactless_not_working: Contactless payments fail or are not enabled
  top_up_by_bank_transfer_charge: Fees for adding money by bank transfer
  pending_top_up: A top-up that has not completed yet
  cancel_transfer: Cancelling or reversing a transfer that was just made
  top_up_limits: The maximum amount that can be topped up
  wrong_amount_of_cash_received: The ATM gave less cash than was requested
  card_payment_fee_charged: An unexpected fee for paying by card
  transfer_not_received_by_recipient: Money was sent, and the recipient has not received it
  supported_cards_and_currencies: Which cards and currencies are accepted for adding money
  getting_virtual_card: How to get or find a virtual card
  card_acceptance: Where the card can be used
  top_up_reverted: A top-up appeared and was then reversed
  balance_not_updated_after_cheque_or_cash_deposit: A cheque or cash deposit is missing from the balance
  card_payment_not_recognised: A card payment that the customer did not make
  edit_personal_details: Changing a name, an address or other personal details
  why_verify_identity: Why the bank requires proof of identity
  unable_to_verify_identity: Problems with completing the identity check
  get_physical_card: Where to find the PIN for a new card
  visa_or_mastercard: Choosing between Visa and Mastercard
  disposable_card_limits: Limits on the number or use of disposable cards
  compromised_card: Someone else may have the card's details
  atm_support: Which ATMs accept the card, and where they are
  passcode_forgotten: Resetting a forgotten passcode for the app
  transaction_charged_twice: Duplicate charges for a single purchase
  terminate_account: Closing or deleting the account
  apple_pay_or_google_pay: Topping up with Apple Pay or Google Pay
