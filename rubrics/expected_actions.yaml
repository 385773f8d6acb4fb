# yaml-language-server: $schema=../schemas/rubric.json
# For runs of tau-bench's airline tasks. For your own agent, change `fields`, `tools` and `failed`.
fields: {reference: info.task.actions, subject: task_id}
scale: {0: fail, 1: pass}
dimensions:
  - name: expected_actions
    description: The agent makes the changes that the request and the policy call for, and no others.
    actions:
      tools: [book_reservation, cancel_reservation, send_certificate, update_reservation_*]
      failed: ^Error
