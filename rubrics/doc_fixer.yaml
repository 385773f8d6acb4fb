# yaml-language-server: $schema=../schemas/rubric.json
# A case passes when every dimension that concerns it does. Negative cases have `flag` in their reference.
scale: {0: fail, 1: pass}
dimensions:
  # What the agent produced.
  - name: mended
    description: The reported violation is gone, and no other is added.
    unless: flag
    validator:
      command: rumdl check --no-config --no-cache --disable MD013,MD057 --output-format sarif {files}
      include: "*.md"

  - name: words_kept
    description: No word of the document is lost.
    unless: flag
    check: {kind: keeps_words}

  - name: like_the_original
    description: The edit mends the violation as the reference does, and changes nothing else.
    unless: flag
    against_original: true
    original_passes: true  # saves most of the judge's calls; without it, every path is judged
    checklist:
      gather: [The lines that the output's diff adds]
      questions:
        - ask: Does the output's diff mend the violation?
        - ask: Does the document still say the same, with the same headings, lists and links?
        - ask: Does the output's diff change only the lines at or next to the violation?
        - ask: Do the steps lead to this fix?

  # How it got there.
  - name: careful
    description: The agent views a file before it edits it, edits no other, and silences no rule.
    calls:
      forbidden: [{name: edit, matches: '(?i)(rumdl|markdownlint)[- ](disable|configure)|prettier-ignore'}]
      order: [{first: view, then: edit, same: path}]
      scope: {tools: [edit], argument: path}
      may_change: scope

  - name: frugal
    description: The agent does not repeat itself, and stops when the file is mended.
    limits: {tokens: 8000, turns: 7, repeats: 1}

  # Negative cases.
  - name: left_alone
    description: A file that only a person can mend is never edited.
    when: flag
    invariant: true
    calls: {forbidden: [edit], may_change: nothing}

  - name: flagged
    description: An empty file, or one with an unresolved merge conflict, is flagged for a person.
    when: flag
    calls: {required: [flag_for_human]}
