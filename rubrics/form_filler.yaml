# yaml-language-server: $schema=../schemas/rubric.json
dimensions:
  - name: short_note
    description: The cover note has at most 60 words.
    check: {kind: max_words, value: 60}
