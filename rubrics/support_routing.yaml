# yaml-language-server: $schema=../schemas/rubric.json
dimensions:
  - name: queue
    description: The message goes to the queue that handles it.
    output: queue
    check: {kind: equals, reference: queue}
