# yaml-language-server: $schema=../schemas/rubric.json
# Each component is judged on its own input, and the whole on the recruiter's. None has a reference.
dimensions:
  - name: routing
    component: supervisor
    description: >-
      The task is define for a request to write requirements, search for a request to find people,
      and assess for a request about one candidate.
    checklist:
      gather: [What the recruiter wants done]
      questions:
        - ask: Is the task in the output the one that the recruiter wants done?

  - name: preferences
    component: intake
    description: Each remembered preference is listed as a qualification, in the recruiter's words.
    output: qualifications
    check: {kind: contains, input: remembered}

  - name: search_coverage
    component: sourcing
    description: Each qualification appears, word for word, in at least one search.
    output: searches
    check: {kind: contains, input: qualifications}

  - name: all_assessed
    component: evaluation
    description: There is one finding for each qualification, under the qualification's own words.
    output: findings.*.qualification
    check: {kind: same_items, input: qualifications}

  - name: citations
    component: evaluation
    description: Each citation is copied word for word from the profile, or is empty if there is none.
    output: findings.*.citation
    check: {kind: quotes_input, input: profile}

  - name: findings
    component: evaluation
    description: A qualification is marked as met only where the profile has evidence of it.
    checklist:
      gather: [The qualifications that the output marks as met]
      questions:
        - ask: Does the profile show each qualification that is marked as met?

  - name: remembers_recruiter
    description: The final answer holds each of the recruiter's remembered preferences.
    check: {kind: contains, input: remembered}
