AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  The two roles through which one repository's stackgate workflows enter AWS. They can only assume
  the roles of roles.yaml, in this account or in others. The account must have GitHub's identity
  provider.

Parameters:
  Owner:
    Type: String
    AllowedPattern: "[A-Za-z0-9_-]+"
    Description: The repository's owner, in GitHub's own letter case.
  Repository:
    Type: String
    AllowedPattern: "[A-Za-z0-9._-]+"
    Description: The repository's name without its owner, in GitHub's own letter case.
  OwnerId:
    Type: String
    AllowedPattern: "[0-9]+"
    Description: From `gh api repos/OWNER/NAME --jq .owner.id`.
  RepositoryId:
    Type: String
    AllowedPattern: "[0-9]+"
    Description: From `gh api repos/OWNER/NAME --jq .id`.
  DefaultBranch:
    Type: String
    Default: main
    AllowedPattern: '[^*?:"\\ ]+'
    Description: Protect it, since any workflow that runs from it may apply.
  Environment:
    Type: String
    Default: ""
    AllowedPattern: '[^*?:"\\]*'
    Description: >-
      A GitHub environment that is limited to the default branch. If set, only jobs in it may apply,
      and DefaultBranch is not used. Create it first: GitHub makes a missing one, open to every
      branch, for any workflow that names it.
  Issuer:
    Type: String
    Default: token.actions.githubusercontent.com
    AllowedPattern: "[A-Za-z0-9.-]+(/[A-Za-z0-9._-]+)*"
    Description: >-
      The identity provider without https://. It is HOST/_services/token on Enterprise Server, and
      token.actions.NAME.ghe.com on GHE.com.
  Prefix:
    Type: String
    Default: stackgate
    AllowedPattern: "[a-z][a-z0-9-]{0,19}"
    Description: The same as in roles.yaml.

Conditions:
  HasEnvironment: !Not [!Equals [!Ref Environment, ""]]

Resources:
  # A pull request runs its own copy of the workflow, so anyone who can push a branch has this role.
  PullRequestRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-pull-request
      MaxSessionDuration: 21600
      # Text, since a function cannot make a key in any other way. Newer repositories, and those
      # that opt in, have their ids in the subject.
      AssumeRolePolicyDocument: !Sub
        - |
          {
            "Version": "2012-10-17",
            "Statement": [{
              "Effect": "Allow",
              "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${Issuer}"},
              "Action": "sts:AssumeRoleWithWebIdentity",
              "Condition": {"StringEquals": {
                "${Issuer}:aud": "sts.amazonaws.com",
                "${Issuer}:sub": [
                  "repo:${Owner}/${Repository}:${Job}",
                  "repo:${Owner}@${OwnerId}/${Repository}@${RepositoryId}:${Job}"
                ]
              }}
            }]
          }
        - Job: pull_request
      Policies:
        - PolicyName: plan
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: !Sub arn:${AWS::Partition}:iam::*:role/${Prefix}-plan

  # A comment runs the default branch's workflow.
  CommandRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-command
      MaxSessionDuration: 21600
      AssumeRolePolicyDocument: !Sub
        - |
          {
            "Version": "2012-10-17",
            "Statement": [{
              "Effect": "Allow",
              "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${Issuer}"},
              "Action": "sts:AssumeRoleWithWebIdentity",
              "Condition": {"StringEquals": {
                "${Issuer}:aud": "sts.amazonaws.com",
                "${Issuer}:sub": [
                  "repo:${Owner}/${Repository}:${Job}",
                  "repo:${Owner}@${OwnerId}/${Repository}@${RepositoryId}:${Job}"
                ]
              }}
            }]
          }
        - Job: !If
            - HasEnvironment
            - !Sub environment:${Environment}
            - !Sub ref:refs/heads/${DefaultBranch}
      Policies:
        - PolicyName: plan-and-apply
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - !Sub arn:${AWS::Partition}:iam::*:role/${Prefix}-plan
                  - !Sub arn:${AWS::Partition}:iam::*:role/${Prefix}-apply

Outputs:
  PullRequestRole:
    Description: The repository variable STACKGATE_PULL_REQUEST_ROLE
    Value: !GetAtt PullRequestRole.Arn
  CommandRole:
    Description: The repository variable STACKGATE_COMMAND_ROLE
    Value: !GetAtt CommandRole.Arn
