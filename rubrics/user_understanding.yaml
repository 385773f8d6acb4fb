# yaml-language-server: $schema=../schemas/rubric.json
# A check compares with the generated member's true preference. Where production has no such
# reference, write the dimension as a checklist, like preferred_titles.
scale: {1: poor, 2: fair, 3: very good}

dimensions:
  - name: goal_summary
    description: The summary says which job the member wants next, and invents nothing.
    output: goal_summary.value
    levels:
      1: It describes a job that the member is not looking for, or invents a preference.
      2: It names the right kind of job, and leaves out a preference that the member shows.
      3: It names the job wanted and the member's main preferences.

  - name: preferred_titles
    description: The titles include every job that the member stated or searched for, and no other.
    output: preferred_titles.value
    input: [stated_preferences.titles, searches.*.query]
    ignore_case: true
    checklist:
      gather:
        - The search queries and stated titles in the input
        - The titles in the output
        - Those of the input that do not appear in the output
        - Those of the output that do not appear in the input
      questions:
        - ask: Does the output contain at least one of the stated titles or search queries?
          essential: true
        - ask: Do all of the input's titles appear in the output?
        - ask: Do all of the output's titles appear in the input?

  - name: domain_of_expertise
    description: The domain is the field of the member's experience, not of their ambitions.
    output: domain_of_expertise.value
    input: [profile.title, profile.skills]  # shown the industry too, a judge takes it for the field
    ignore_case: true
    checklist:
      gather: [The job title in the profile, The output]
      questions:
        - ask: Do the profile's title and skills belong, broadly, to the field that the output names?
          essential: true
        - ask: Is the output the same as the profile's job title?
          expect: false
          essential: true

  - name: work_type
    description: The work type is the one stated, else the one in the searches, else unknown.
    output: work_type.value
    input: [stated_preferences, searches]
    check: {kind: equals, reference: work_type}

  - name: seniority
    description: The level is that of the titles the member looks for. A plain title is mid.
    output: seniority.value
    check: {kind: equals, reference: seniority}

  - name: location
    description: The city is the one stated, else the one in the searches, else where they live.
    output: location.value
    input: [stated_preferences, searches, location]
    check: {kind: equals, reference: location}

  - name: employment_type
    description: The employment type is the one stated or searched for, else unknown.
    output: employment_type.value
    input: [stated_preferences, searches]
    check: {kind: equals, reference: employment_type}

  - name: industries
    description: The industries are those stated or searched for, else unknown.
    output: industries.value
    check: {kind: same_items, reference: industries}

  - name: skills
    description: Every skill is one that the member has.
    output: skills.value
    check: {kind: quotes_input}

  - name: company_size
    description: The company size is the one stated or searched for, else unknown.
    output: company_size.value
    input: [stated_preferences, searches]
    check: {kind: equals, reference: company_size}

  - name: minimum_salary
    description: The salary is the one stated or searched for, as digits, else unknown.
    output: minimum_salary.value
    input: [stated_preferences, searches]
    check: {kind: equals, reference: minimum_salary}

  - name: relocation
    description: Yes if they look in another city, no if in their own, unknown if they name none.
    output: relocation.value
    input: [stated_preferences, searches, location]
    check: {kind: equals, reference: relocation}

  - name: citations
    description: Every citation is an exact quotation from the member's data.
    output: "*.citations"
    check: {kind: quotes_input}

  - name: explanations
    description: Each explanation says how the evidence leads to the value.
    levels:
      1: An explanation contradicts its value, or rests on something that is not in the input.
      2: The explanations are true, and some only repeat the value.
      3: Each explanation points to the evidence for its value.

  - name: confidence
    description: Confidence is high for what was stated, and lower for what was inferred.
    levels:
      1: A value with no evidence behind it has high confidence.
      2: A stated value has low confidence, or a weak inference has high confidence.
      3: Each confidence fits the strength of its evidence.
