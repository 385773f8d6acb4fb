# yaml-language-server: $schema=../../schemas/agent.json
# Fills in job applications with Playwright, on a site that can be told to fail. For a copy that runs:
#   rsi init DIR --example form_filler
name: form_filler
prompt: prompt.md
rubric: ../../rubrics/form_filler.yaml

models:
  l2: {name: local, max_tokens: 256}

triage:
  causes:
    MAINTENANCE:
      description: The page says that the site is down, closed for work or back later.
      action: retry
    BOT_CHECK:
      description: The page asks the visitor to prove that they are human.
      action: none
    STALLED_LOAD:
      description: A request for the form's data is still waiting for an answer, so a list is empty.
      action: retry
    FAILED_RESOURCE:
      description: A request for the form's own script or data failed, so a list is empty.
      action: retry
    OPTIONS_CHANGED: The form loaded and its lists have options, but not the one that was wanted.
    SCRIPT_ERROR: The console shows an uncaught error, and the form was never sent.
    UNCLEAR_SUCCESS: The form was sent with a POST that succeeded, but the page does not confirm it.
    NOTE_TOO_LONG:
      description: The page says that the note has too many words.
      action: prompt
  retry: {command: python agent.py --retry, env: [RSI_HOME, RSI_API_BASE, RSI_MODEL]}
  # dispatch: {command: "your-coding-agent --file {brief}", test: pytest, env: [ITS_API_KEY]}
