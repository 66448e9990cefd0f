AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  stackgate's bucket for large templates, nested templates and code. Deploy it once in each account
  and region that has any.

Parameters:
  Prefix:
    Type: String
    Default: stackgate
    AllowedPattern: "[a-z][a-z0-9-]{0,19}"
    Description: The same as in roles.yaml, whose roles find the bucket by its name.

Resources:
  # Objects never expire: a rollback fetches the previous code again, however old it is.
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Sub ${Prefix}-artifacts-${AWS::AccountId}-${AWS::Region}
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault:
              SSEAlgorithm: AES256
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource:
              - !GetAtt Bucket.Arn
              - !Sub ${Bucket.Arn}/*
            Condition:
              Bool:
                aws:SecureTransport: "false"

Outputs:
  ArtifactBucket:
    Description: The environment's artifact_bucket
    Value: !Ref Bucket
