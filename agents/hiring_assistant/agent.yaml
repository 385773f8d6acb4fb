# yaml-language-server: $schema=../../schemas/agent.json
# Helps a recruiter, in four components. Roles and candidates are generated. For a copy that runs:
#   rsi init DIR --example hiring_assistant
name: hiring_assistant
components:
  supervisor: prompts.yaml#supervisor
  intake: prompts.yaml#intake
  sourcing: prompts.yaml#sourcing
  evaluation: prompts.yaml#evaluation
rubric: ../../rubrics/hiring_assistant.yaml
traces: traces
runner: {python: "agent.py:run", tools: none, concurrency: 32}

models:
  agent: {name: local, max_tokens: 512}
  l1: {name: local, max_tokens: 256}
  l2: {name: local, max_tokens: 256}
  proposer: {name: local, max_tokens: 256}
  concurrency: 64
