# yaml-language-server: $schema=../../schemas/agent.json
# Fills in job applications with Playwright, on a site that can be told to fail. For a copy that runs:
#   rsi init DIR --example form_filler
name: form_filler
prompt: prompt.md
rubric: ../../rubrics/form_filler.yaml

models:
  l2: {name: local, max_tokens: 256}

triage:
  causes:  # the first whose answer is yes is the label
    MAINTENANCE:
      ask: Does the page say that the site is not available for now, such as for maintenance or an upgrade?
      action: retry
    BOT_CHECK:
      ask: Does the page show a CAPTCHA, or another test that tells people from bots?
      action: none
    STALLED_LOAD:
      ask: Is a request still waiting for an answer?
      action: retry
    FAILED_RESOURCE:
      ask: Did a request for a script or for data fail?
      action: retry
    SCRIPT_ERROR: Does the console show an uncaught error?
    NOTE_TOO_LONG:
      ask: Does the page say that the note has too many words?
      action: prompt
    UNCLEAR_SUCCESS: Does the network show a POST that succeeded?
    OPTIONS_CHANGED: Does the page show a list that has options in it?
  retry: {command: python agent.py --retry, env: [RSI_HOME, RSI_API_BASE, RSI_MODEL]}
  # dispatch: {command: "your-coding-agent --file {brief}", test: pytest, env: [ITS_API_KEY]}
