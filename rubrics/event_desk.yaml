# yaml-language-server: $schema=../schemas/rubric.json
# Each trace's reference is the call that the data set recorded at that point of the dialogue.
scale: {0: fail, 1: pass}
dimensions:
  - name: right_call
    description: The agent calls the tool that the request needs, with the arguments that it needs.
    actions: {exact: true}
