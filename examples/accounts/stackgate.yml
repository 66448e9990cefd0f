# One component in 20 accounts and 2 regions, so 40 stacks. Two accounts get each change first.
version: 2

components:
  baseline: {template: baseline.yaml}

x-shared: &shared
  regions: [eu-west-1, us-east-1]
  plan_role: arn:aws:iam::${account}:role/stackgate-plan
  apply_role: arn:aws:iam::${account}:role/stackgate-apply
  service_role: arn:aws:iam::${account}:role/stackgate-service
  tags: {account: "${account_name}"}

environments:
  canary:
    <<: *shared
    parameters: {RetentionDays: 30}
    accounts:
      sandbox: "100000000001"
      tools: "100000000002"
  prod:
    <<: *shared
    parameters: {RetentionDays: 365}
    after: [canary]
    approvals: 2
    accounts:
      billing: "100000000003"
      catalog: "100000000004"
      checkout: "100000000005"
      data: "100000000006"
      delivery: "100000000007"
      identity: "100000000008"
      ledger: "100000000009"
      logs: "100000000010"
      marketing: "100000000011"
      media: "100000000012"
      network: "100000000013"
      orders: "100000000014"
      payments: "100000000015"
      returns: "100000000016"
      search: "100000000017"
      security: "100000000018"
      stock: "100000000019"
      support: "100000000020"
