# yaml-language-server: $schema=schemas/rubric.json
scale: {1: poor, 2: fair, 3: very good}

dimensions:
  - name: completeness
    description: The answer deals with everything that the user asked.
    checklist:
      gather: [Each thing that the user asked for]
      questions:
        - ask: Does the output deal with the main request?
          essential: true
        - ask: Does the output deal with every other request too?

  - name: clarity
    description: The answer is easy to act on.
    levels:
      1: It is confusing, or contradicts itself.
      2: It can be followed, with padding or vague parts.
      3: It is direct and specific.
