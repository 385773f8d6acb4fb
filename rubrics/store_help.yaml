# yaml-language-server: $schema=../schemas/rubric.json
scale: {0: fail, 1: pass}
dimensions:
  - name: right_figure
    description: The answer gives the figure that the shop's policy has today.
    check: {kind: contains}
