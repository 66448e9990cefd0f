# A CDK app. docs/cdk.md explains it, and `scripts/demo --cdk` plays a pull request on it.
# For a repository of your own, run `npm install` and commit its lock file.
version: 2

builds:
  photos:
    workflow: .github/workflows/stackgate-build.yml # a copy of deploy/workflows/stackgate-build-cdk.yml
    artifact: cdk-out
    path: cdk.out
    sources: [app.js, cdk.json, cdk.context.json, "package*.json", resize, stackgate-images.sh]

environments:
  prod:
    approvals: 1

components:
  photos: {cdk: cdk.out, stacks: ["Photos-*"]}
