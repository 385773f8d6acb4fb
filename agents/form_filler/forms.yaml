# Made-up employers. Each words its faults in its own way, and has its own harmless noise.
# `broken` is the request that fails or stalls, and `error` its status.
alder:
  company: "Alder Freight"
  role: "Dispatcher"
  label: "Office"
  options: ["Leeds", "Hull", "York"]
  changed: ["Leeds (North)", "Hull Docks", "York Central"]
  maintenance: "We are doing scheduled maintenance. Please come back after 14:00."
  status: 503
  bot_check: "Please verify you are human. Tick the box to continue."
  script_error: "settings.form.send()"
  unclear: "Thanks for your interest in Alder Freight. See our other openings."
  broken: "script"
  error: 404
  noise: ["tracker"]
birch:
  company: "Birch Health"
  role: "Receptionist"
  label: "Shift"
  options: ["Mornings", "Evenings", "Weekends"]
  changed: ["Early", "Late", "Flexible"]
  maintenance: "Our careers portal is being upgraded and will return shortly."
  status: 200
  bot_check: "Unusual traffic from your network. Type the characters in the picture."
  script_error: "validateAll()"
  unclear: "All done. You can close this window."
  broken: "data"
  error: 500
  noise: ["warning", "banner"]
cedar:
  company: "Cedar Games"
  role: "Level designer"
  label: "Degree"
  options: ["Bachelor's", "Master's", "None"]
  changed: ["BA or BSc", "MA or MSc", "Self-taught"]
  maintenance: "We'll be right back. Our engineers are rolling out improvements."
  status: 503
  bot_check: "Checking your browser. Press and hold to confirm you are not a robot."
  script_error: "document.querySelector(\"#consent\").checked"
  unclear: "What happens next? A recruiter reads each profile within ten days."
  broken: "data"
  error: 502
  noise: ["banner"]
dahlia:
  company: "Dahlia Bank"
  role: "Credit analyst"
  label: "Notice period"
  options: ["One month", "Two months", "Immediate"]
  changed: ["Under 30 days", "30 to 60 days", "Over 60 days"]
  maintenance: "This service is unavailable between 01:00 and 05:00 for planned works."
  status: 200
  bot_check: "Security check. Select all squares with bicycles."
  script_error: "JSON.parse(\"<html>\")"
  unclear: "Reference DB-2291. Return to the job list."
  broken: "script"
  error: 500
  noise: ["tracker", "warning"]
elm:
  company: "Elm Council"
  role: "Librarian"
  label: "Contract"
  options: ["Full time", "Part time", "Casual"]
  changed: ["Permanent", "Fixed term"]
  maintenance: "Online recruitment is closed this weekend while we move to a new system."
  status: 200
  bot_check: "Before you go on, solve this puzzle so that we know a real person is here."
  script_error: "new Array(-1)"
  unclear: "Your candidate dashboard. Saved searches: none. Messages: 1."
  broken: "script"
  error: 403
  noise: []
fern:
  company: "Fern Robotics"
  role: "Test engineer"
  label: "Country"
  options: ["Germany", "France", "Spain"]
  changed: ["Deutschland", "Frankreich", "Spanien"]
  maintenance: "Wartungsarbeiten. Wir sind bald wieder da."
  status: 503
  bot_check: "Access paused. Complete the CAPTCHA below."
  script_error: "window.tracker.push(\"apply\")"
  unclear: "Nice to meet you. Follow us for news."
  broken: "data"
  error: 404
  noise: ["tracker", "banner"]
gorse:
  company: "Gorse Hotels"
  role: "Night porter"
  label: "Source"
  options: ["Job board", "A friend", "Newspaper"]
  changed: ["Social media", "Employee referral", "Other"]
  maintenance: "Sorry for the trouble: the jobs site is offline for a database update."
  status: 200
  bot_check: "One more step. Drag the slider to show that you are no automated visitor."
  script_error: "(void 0).length"
  unclear: "Step 3 of 3. We will be in touch if there is a match."
  broken: "data"
  error: 503
  noise: ["warning"]
hazel:
  company: "Hazel Foods"
  role: "Baker"
  label: "Contract"
  options: ["Full time", "Part time", "Seasonal"]
  changed: ["40 hours", "20 hours", "Summer only"]
  maintenance: "Applications are paused while we move to a new system. Try again tomorrow."
  status: 200
  bot_check: "One more step. Select every square that shows a bicycle."
  script_error: "window.tracker.push(1)"
  unclear: "Your reference is 4471. Keep it for your records."
  broken: "script"
  error: 503
  noise: ["tracker", "warning"]
ivy:
  company: "Ivy Transit"
  role: "Tram driver"
  label: "Depot"
  options: ["North", "South", "Harbour"]
  changed: ["Depot 1", "Depot 2", "Depot 3"]
  maintenance: "Sorry, this service is down for a planned update."
  status: 502
  bot_check: "Security check: drag the piece to complete the puzzle."
  script_error: "JSON.parse(\"{\")"
  unclear: "We are looking forward to meeting you. Follow us for news."
  broken: "data"
  error: 403
  noise: ["tracker", "banner"]
juniper:
  company: "Juniper Labs"
  role: "Technician"
  label: "Experience"
  options: ["Junior", "Mid", "Senior"]
  changed: ["0 to 2 years", "3 to 5 years", "6 years or more"]
  maintenance: "Back soon! We are tidying things up behind the scenes."
  status: 200
  bot_check: "Automated access is suspected. Answer this to go on: what is 3 plus 4?"
  script_error: "null.value"
  unclear: "That is everything that we need for now."
  broken: "data"
  error: 429
  noise: ["warning"]
