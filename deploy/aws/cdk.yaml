AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  Lets the roles of roles.yaml use a CDK bootstrap's bucket and repository, in every region. Deploy
  it once in each account that has CDK stacks, and again for any other qualifier.

Parameters:
  Qualifier:
    Type: String
    Default: hnb659fds
    AllowedPattern: "[A-Za-z0-9_-]{1,10}"
    Description: The environment's cdk_qualifier.
  PassExecutionRole:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: >-
      Whether the bootstrap's cfn-exec role may be the environment's service_role. It is an
      administrator, unless cdk bootstrap was given other policies.
  Prefix:
    Type: String
    Default: stackgate
    AllowedPattern: "[a-z][a-z0-9-]{0,19}"
    Description: The same as in roles.yaml.

Conditions:
  PassesExecutionRole: !Equals [!Ref PassExecutionRole, "true"]

Resources:
  PlanningPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What planning a CDK stack takes. An apply plans again, so both roles have it.
      Roles:
        - !Sub ${Prefix}-plan
        - !Sub ${Prefix}-apply
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Without ListBucket, S3 answers "denied" for an object that is only missing.
          - Sid: ReadAssets
            Effect: Allow
            Action:
              - s3:GetEncryptionConfiguration
              - s3:GetObject
              - s3:ListBucket
            Resource: !Sub arn:${AWS::Partition}:s3:::cdk-${Qualifier}-assets-${AWS::AccountId}-*
            Condition:
              StringEquals:
                aws:ResourceAccount: !Ref AWS::AccountId
          - Sid: AddTemplates
            Effect: Allow
            Action: s3:PutObject
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::cdk-${Qualifier}-assets-${AWS::AccountId}-*/*.json
              - !Sub arn:${AWS::Partition}:s3:::cdk-${Qualifier}-assets-${AWS::AccountId}-*/stackgate/*
            Condition:
              StringEquals:
                aws:ResourceAccount: !Ref AWS::AccountId
              "Null":
                s3:if-none-match: "false"
          - Sid: ReadTags
            Effect: Allow
            Action:
              - ecr:DescribeImages
              - ecr:DescribeRepositories
            Resource: !Sub arn:${AWS::Partition}:ecr:*:${AWS::AccountId}:repository/cdk-${Qualifier}-container-assets-${AWS::AccountId}-*
          - !If
            - PassesExecutionRole
            - Sid: PassExecutionRole
              Effect: Allow
              Action: iam:PassRole
              Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/cdk-${Qualifier}-cfn-exec-role-${AWS::AccountId}-*
              Condition:
                StringEquals:
                  iam:PassedToService: cloudformation.amazonaws.com
            - !Ref AWS::NoValue

  PublishingPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Adds code and images. It can neither overwrite nor delete them.
      Roles:
        - !Sub ${Prefix}-apply
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: AddAssets
            Effect: Allow
            Action: s3:PutObject
            Resource: !Sub arn:${AWS::Partition}:s3:::cdk-${Qualifier}-assets-${AWS::AccountId}-*
            Condition:
              StringEquals:
                aws:ResourceAccount: !Ref AWS::AccountId
              "Null":
                s3:if-none-match: "false"
          # It is the repository that keeps a tag from being moved.
          - Sid: PushImages
            Effect: Allow
            Action:
              - ecr:BatchCheckLayerAvailability
              - ecr:CompleteLayerUpload
              - ecr:InitiateLayerUpload
              - ecr:PutImage
              - ecr:UploadLayerPart
            Resource: !Sub arn:${AWS::Partition}:ecr:*:${AWS::AccountId}:repository/cdk-${Qualifier}-container-assets-${AWS::AccountId}-*

  ServicePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets CloudFormation read the assets where it acts as stackgate's service role.
      Roles:
        - !Sub ${Prefix}-service
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadAssets
            Effect: Allow
            Action: s3:GetObject
            Resource: !Sub arn:${AWS::Partition}:s3:::cdk-${Qualifier}-assets-${AWS::AccountId}-*
            Condition:
              StringEquals:
                aws:ResourceAccount: !Ref AWS::AccountId
          - Sid: PullImages
            Effect: Allow
            Action:
              - ecr:BatchGetImage
              - ecr:GetDownloadUrlForLayer
              - ecr:GetRepositoryPolicy
            Resource: !Sub arn:${AWS::Partition}:ecr:*:${AWS::AccountId}:repository/cdk-${Qualifier}-container-assets-${AWS::AccountId}-*
