# Two components in two accounts. The recipes in docs/tasks.md each start from these files.
version: 2

x-roles: &roles
  plan_role: arn:aws:iam::${account}:role/stackgate-plan
  apply_role: arn:aws:iam::${account}:role/stackgate-apply
  service_role: arn:aws:iam::${account}:role/stackgate-service

environments:
  staging:
    <<: *roles
    account: "111111111111"
    region: eu-west-1
    parameters: {ImageTag: "2.3.1"}
  prod:
    <<: *roles
    account: "222222222222"
    region: eu-west-1
    after: [staging]
    parameters: {ImageTag: "2.3.1"}

components:
  data:
    template: stacks/data.yaml
  web:
    template: stacks/web.yaml
    parameters:
      QueueUrl: {output: data.QueueUrl}
