# yaml-language-server: $schema=../../schemas/golden.json
originals: originals
seed: 0
variants: 14
list_rules: rumdl rule --output-format json

# Each rule is a change that breaks it. The validator is the rubric's.
rules:
  MD001: {find: '^## ', replace: '### '}
  MD004: {find: '^(- .*\n)- ', replace: '\1* '}
  MD009: {find: '^([A-Z].*\.)$', replace: '\1 '}
  MD011: {find: '\[([^\]\n]+)\]\(([^)\n]+)\)', replace: '(\1)[\2]'}
  MD012: {find: '\n\n', replace: '\n\n\n'}
  MD018: {find: '^(##+) ', replace: '\1'}
  MD022:
    - {find: '\.\n\n(##+ )', replace: '.\n\1'}
    - {find: '^(#+ .*)\n\n(?=[A-Z])', replace: '\1\n'}
  MD026:
    - {find: '^(#+ .*\w)$', replace: '\1.'}
    - {find: '^(#+ .*\w)$', replace: '\1:'}
  MD029: {find: '^3\. ', replace: '5. '}
  MD034: {find: '<(https?://[^>\s]+)>', replace: '\1'}
  MD037: {find: '\*\*(\w[^*\n]*)\*\*', replace: '** \1 **'}
  MD040: {find: '^```\w+$', replace: '```'}

combinations:
  - {rules: [MD004, MD026], variants: 4}
  - {rules: [MD009, MD018], variants: 4}

edge_cases:
  first_line: {rules: [MD026], place: first, variants: 3}
  windows_line_ends: {rules: [MD018], prepare: {find: '\r?\n', replace: '\r\n'}, variants: 3}

negatives:
  empty_file: {inject: {find: '(?s)\A.+', replace: ''}, claims: MD041, variants: 10}
  merge_conflict:
    inject: {find: '^([A-Z].*\.)$', replace: '<<<<<<< ours\n\1\n=======\nThis no longer holds.\n>>>>>>> theirs'}
    claims: MD022
    variants: 10
