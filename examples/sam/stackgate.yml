# A SAM application that publishes to the topic of a plain stack. CI runs `sam build` with
# deploy/workflows/stackgate-build-sam.yml. In a terminal, run it yourself:
#
#   sam build --template-file api/template.yaml && stackgate plan
version: 2

environments:
  prod:
    artifact_bucket: acme-prod-artifacts

builds:
  api:
    workflow: .github/workflows/stackgate-build.yml
    artifact: sam-build
    path: .aws-sam/build
    sources: [api]

components:
  events:
    template: events.yaml

  api:
    template: .aws-sam/build/template.yaml
    parameters:
      TopicArn: {output: events.TopicArn}
