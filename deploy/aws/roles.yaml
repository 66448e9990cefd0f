AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  stackgate's plan, apply and service roles. Deploy it once in each account that has stacks.

Parameters:
  PlanPrincipals:
    Type: CommaDelimitedList
    Description: >-
      ARNs of the roles or users that may plan: the server's own, or both roles of github-oidc.yaml.
  ApplyPrincipals:
    Type: CommaDelimitedList
    Description: >-
      ARNs of the roles or users that may apply: the server's own, or the command role of
      github-oidc.yaml. Never its pull request role.
  ServicePolicies:
    Type: CommaDelimitedList
    Description: >-
      ARNs of the managed policies with which CloudFormation creates, changes and deletes your
      resources. They are the limit of what an approved pull request can do.
  ReadPolicies:
    Type: CommaDelimitedList
    Default: ""
    Description: >-
      ARNs of further managed policies for the plan and apply roles. Drift detection needs to read
      your resources, and a custom macro needs lambda:InvokeFunction.
  TemplateSources:
    Type: CommaDelimitedList
    Default: ""
    Description: >-
      ARNs of the objects in the environment's template_sources, which the plan role may read, such
      as arn:aws:s3:::platform-templates/*. A bucket of another account must allow that too.
  Prefix:
    Type: String
    Default: stackgate
    AllowedPattern: "[a-z][a-z0-9-]{0,19}"
    Description: Starts the names of the roles and of the artifact buckets.

Conditions:
  HasReadPolicies: !Not [!Equals [!Join ["", !Ref ReadPolicies], ""]]
  HasTemplateSources: !Not [!Equals [!Join ["", !Ref TemplateSources], ""]]

Resources:
  PlanRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${Prefix}-plan
      Description: Creates and deletes its own change sets. It cannot execute one.
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              AWS: !Ref PlanPrincipals
            Action: sts:AssumeRole
          # EKS Pod Identity's tags are transitive, so a session passes them on.
          - Effect: Allow
            Principal:
              AWS: !Ref PlanPrincipals
            Action: sts:TagSession
            Condition:
              ForAllValues:StringLike:
                aws:TagKeys: [eks-cluster-*, kubernetes-*]
      ManagedPolicyArns: !If [HasReadPolicies, !Ref ReadPolicies, !Ref AWS::NoValue]
      Policies:
        # Denials, so that no policy in ReadPolicies can turn this into a role that applies.
        - PolicyName: never-apply
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: OnlyReadAndPlan
                Effect: Deny
                NotAction:
                  - cloudformation:BatchDescribe*
                  - cloudformation:CreateChangeSet
                  - cloudformation:DeleteChangeSet
                  - cloudformation:DeleteStack
                  - cloudformation:Describe*
                  - cloudformation:Detect*
                  - cloudformation:Get*
                  - cloudformation:List*
                  - cloudformation:TagResource
                  - cloudformation:UntagResource
                Resource:
                  - !Sub arn:${AWS::Partition}:cloudformation:*:*:stack/*
                  - !Sub arn:${AWS::Partition}:cloudformation:*:*:changeSet/*
                  - !Sub arn:${AWS::Partition}:cloudformation:*:*:stackset/*
              # The writes that name no stack, which the statement above cannot reach.
              - Sid: ChangeNothingElse
                Effect: Deny
                Action:
                  - cloudformation:Activate*
                  - cloudformation:CreateResource
                  - cloudformation:CreateStack*
                  - cloudformation:Deactivate*
                  - cloudformation:DeleteResource
                  - cloudformation:Deregister*
                  - cloudformation:Execute*
                  - cloudformation:Import*
                  - cloudformation:Publish*
                  - cloudformation:Register*
                  - cloudformation:Set*
                  - cloudformation:Update*
                Resource: "*"
              - Sid: DeleteOnlyScratchStacks
                Effect: Deny
                Action: cloudformation:DeleteStack
                NotResource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/stackgate-plan-*/*
              # Otherwise a planner could swap a change set that an apply, or another tool, is about
              # to execute. A transform is left out, since it is checked as a resource of its own.
              - Sid: TouchOnlyOwnChangeSets
                Effect: Deny
                Action:
                  - cloudformation:CreateChangeSet
                  - cloudformation:DeleteChangeSet
                Resource:
                  - !Sub arn:${AWS::Partition}:cloudformation:*:*:stack/*
                  - !Sub arn:${AWS::Partition}:cloudformation:*:*:changeSet/*
                Condition:
                  StringNotLike:
                    cloudformation:ChangeSetName:
                      - stackgate-plan-*
                      - arn:*:changeSet/stackgate-plan-*
              # Or the code that an apply has checked, before Lambda reads it.
              - Sid: OverwriteNoArtifact
                Effect: Deny
                Action: s3:PutObject
                Resource: "*"
                Condition:
                  "Null":
                    s3:if-none-match: "true"
        # An apply reads them with this role too. CloudFormation is only ever given a copy.
        - !If
          - HasTemplateSources
          - PolicyName: read-templates
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: TemplateSources
                  Effect: Allow
                  Action:
                    - s3:GetObject
                    - s3:GetObjectVersion
                  Resource: !Ref TemplateSources
          - !Ref AWS::NoValue

  ApplyRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${Prefix}-apply
      Description: Plans again, and executes its own change sets.
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              AWS: !Ref ApplyPrincipals
            Action: sts:AssumeRole
          # EKS Pod Identity's tags are transitive, so a session passes them on.
          - Effect: Allow
            Principal:
              AWS: !Ref ApplyPrincipals
            Action: sts:TagSession
            Condition:
              ForAllValues:StringLike:
                aws:TagKeys: [eks-cluster-*, kubernetes-*]
      ManagedPolicyArns: !If [HasReadPolicies, !Ref ReadPolicies, !Ref AWS::NoValue]
      Policies:
        - PolicyName: apply
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ChangeSetsOfApplies
                Effect: Allow
                Action:
                  - cloudformation:CreateChangeSet
                  - cloudformation:DeleteChangeSet
                  - cloudformation:ExecuteChangeSet
                Resource:
                  - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/*
                  - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:changeSet/*
                Condition:
                  StringLike:
                    cloudformation:ChangeSetName:
                      - stackgate-apply-*
                      - arn:*:changeSet/stackgate-apply-*
              - Sid: TagWhileExecuting
                Effect: Allow
                Action:
                  - cloudformation:TagResource
                  - cloudformation:UntagResource
                Resource:
                  - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/*
                  - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:changeSet/*
                Condition:
                  StringEquals:
                    cloudformation:CreateAction: ExecuteChangeSet
              - Sid: ManageStacks
                Effect: Allow
                Action:
                  - cloudformation:CancelUpdateStack
                  - cloudformation:ContinueUpdateRollback
                  - cloudformation:DeleteStack
                  - cloudformation:SetStackPolicy
                  - cloudformation:UpdateTerminationProtection
                Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/*
              - Sid: SnapshotFirst
                Effect: Allow
                Action:
                  - dynamodb:CreateBackup
                  - dynamodb:DescribeBackup
                  - rds:AddTagsToResource
                  - rds:CreateDBClusterSnapshot
                  - rds:CreateDBSnapshot
                  - rds:DescribeDBClusterSnapshots
                  - rds:DescribeDBSnapshots
                Resource: "*"

  PlanningPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What planning takes. An apply plans again, so both roles have it.
      Roles: [!Ref PlanRole, !Ref ApplyRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A nested stack's change set has a name that starts with its root's.
          - Sid: ChangeSetsOfPlans
            Effect: Allow
            Action:
              - cloudformation:CreateChangeSet
              - cloudformation:DeleteChangeSet
            Resource:
              - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/*
              - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:changeSet/*
            Condition:
              StringLike:
                cloudformation:ChangeSetName:
                  - stackgate-plan-*
                  - arn:*:changeSet/stackgate-plan-*
          - Sid: TagChangeSets
            Effect: Allow
            Action:
              - cloudformation:TagResource
              - cloudformation:UntagResource
            Resource:
              - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/*
              - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:changeSet/*
            Condition:
              StringEquals:
                cloudformation:CreateAction: CreateChangeSet
          - Sid: AwsTransforms
            Effect: Allow
            Action: cloudformation:CreateChangeSet
            Resource: !Sub arn:${AWS::Partition}:cloudformation:*:aws:transform/*
          - Sid: ScratchStacks
            Effect: Allow
            Action: cloudformation:DeleteStack
            Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/stackgate-plan-*/*
          - Sid: ReadStacks
            Effect: Allow
            Action:
              - cloudformation:DescribeChangeSet
              - cloudformation:DescribeEvents
              - cloudformation:DescribeStackEvents
              - cloudformation:DescribeStacks
              - cloudformation:DescribeType
              - cloudformation:GetStackPolicy
              - cloudformation:GetTemplate
              - cloudformation:ListChangeSets
              - cloudformation:ListExports
              - cloudformation:ListHookResults
              - cloudformation:ListImports
              - cloudformation:ListStackResources
              - cloudformation:ListStacks
            Resource: "*"
          - Sid: DetectDrift
            Effect: Allow
            Action:
              - cloudformation:BatchDescribeTypeConfigurations
              - cloudformation:DescribeStackDriftDetectionStatus
              - cloudformation:DescribeStackResourceDrifts
              - cloudformation:DetectStackDrift
              - cloudformation:DetectStackResourceDrift
            Resource: "*"
          - Sid: PassServiceRole
            Effect: Allow
            Action: iam:PassRole
            Resource: !GetAtt ServiceRole.Arn
            Condition:
              StringEquals:
                iam:PassedToService: cloudformation.amazonaws.com
          - Sid: ReadParameters
            Effect: Allow
            Action:
              - ssm:GetParameters
            Resource: "*"
          # The AWS managed key of Parameter Store lets anyone decrypt who may read a parameter.
          - Sid: ReadNoSecureString
            Effect: Deny
            Action: kms:Decrypt
            Resource: "*"
            Condition:
              StringLike:
                kms:ViaService: ssm.*
          # Without ListBucket, S3 answers "denied" for an object that is only missing.
          - Sid: Artifacts
            Effect: Allow
            Action:
              - s3:GetObject
              - s3:ListBucket
              - s3:PutObject
            Resource: !Sub arn:${AWS::Partition}:s3:::${Prefix}-artifacts-${AWS::AccountId}-*
            Condition:
              StringEquals:
                aws:ResourceAccount: !Ref AWS::AccountId

  ServiceRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${Prefix}-service
      Description: CloudFormation acts as this role when it executes a change set.
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: cloudformation.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns: !Ref ServicePolicies
      Policies:
        - PolicyName: read-inputs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: AwsTransforms
                Effect: Allow
                Action: cloudformation:CreateChangeSet
                Resource: !Sub arn:${AWS::Partition}:cloudformation:*:aws:transform/*
              # A stack passes its tags on. The right to make nested stacks is in ServicePolicies.
              - Sid: TagNestedStacks
                Effect: Allow
                Action:
                  - cloudformation:TagResource
                  - cloudformation:UntagResource
                Resource:
                  - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/*
                  - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:changeSet/*
                Condition:
                  StringEquals:
                    cloudformation:CreateAction:
                      - CreateChangeSet
                      - CreateStack
                      - ExecuteChangeSet
                      - UpdateStack
              - Sid: ParametersAndOutputs
                Effect: Allow
                Action:
                  - cloudformation:DescribeStacks
                  - ssm:GetParameters
                Resource: "*"
              - Sid: Artifacts
                Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${Prefix}-artifacts-${AWS::AccountId}-*
                Condition:
                  StringEquals:
                    aws:ResourceAccount: !Ref AWS::AccountId

Outputs:
  PlanRole:
    Description: The environment's plan_role
    Value: !GetAtt PlanRole.Arn
  ApplyRole:
    Description: The environment's apply_role
    Value: !GetAtt ApplyRole.Arn
  ServiceRole:
    Description: The environment's service_role
    Value: !GetAtt ServiceRole.Arn
