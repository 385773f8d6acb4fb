# For each policy: its true figure, and ways to ask for it.
openings: ["", "", "Hi! ", "Hello, ", "Quick question: ", "Good morning. ", "Sorry to bother you. "]
items: [lamp, kettle, rug, toaster, mirror, blender, desk, heater, shelf, fan, clock, vase]
policies:
  30 days:
    - How long do I have to return the {item}?
    - I don't like my {item}. How many days do I have to send it back?
    - What is the deadline for returning a {item}?
    - If the {item} doesn't suit me, how long is the return period?
    - Up to when can a {item} be returned after it arrives?
  2 hours:
    - How long do I have to cancel my order for a {item}?
    - I just ordered a {item} by mistake. Until when can I cancel?
    - What is the time limit for cancelling the {item}?
  $4:
    - How much is it to have the {item} gift wrapped?
    - The {item} is a present. What does wrapping cost?
    - What do you charge for wrapping a {item}?
  "12":
    - How many of the same {item} can I order at once?
    - Is there a limit on the quantity for this {item}?
    - What is the most units of a {item} that I may buy?
  5 working days:
    - How long does standard delivery of a {item} take?
    - When will my {item} arrive with normal shipping?
    - How many days until the {item} gets here by standard delivery?
  $15:
    - What does express delivery cost for a {item}?
    - I need the {item} fast. How much is express?
    - What is the price of express shipping on the {item}?
  $60:
    - How much must I spend with my {item} to get free delivery?
    - From what amount does a {item} ship for free?
    - What order value makes delivery of the {item} free?
  7 days:
    - How long will the pickup point keep my {item}?
    - I'm away. How many days do I have to collect the {item}?
    - For how long is a parcel with a {item} held for pickup?
  10 working days:
    - When will I get my money back for the {item}?
    - How long does the refund for a {item} take?
    - You have my {item} back. How many days until the refund arrives?
  24 months:
    - How long is the warranty on an electric {item}?
    - For how many months is my electric {item} under warranty?
    - What warranty period comes with the electric {item}?
  20%:
    - I'm a student. What discount do I get on a {item}?
    - How much is the student discount on the {item}?
    - What percentage do students save on a {item}?
  3 years:
    - How long is my gift card valid? I want to use it for a {item}.
    - When does a gift card expire? I'm saving it for a {item}.
    - For how long can I use a gift card to buy a {item}?
  "6":
    - In how many instalments can I pay for the {item}?
    - How many instalments can the price of a {item} be split into?
    - Can I pay for a {item} in instalments, and in how many?
  8 pm:
    - Until what time can I phone you about my {item}?
    - When does the phone line close? I have a question on a {item}.
    - How late can I call about the {item}?
  $45:
    - What does it cost to have the {item} assembled?
    - How much is your assembly service for a {item}?
    - What do you charge to put the {item} together?
  "50":
    - How many points do I get for reviewing the {item}?
    - What do I earn if I write a review of my {item}?
    - How many points is a review of a {item} worth?
