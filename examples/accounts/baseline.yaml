Description: What every account has in every region

Parameters:
  RetentionDays:
    Type: Number

Resources:
  AuditLog:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref RetentionDays

Outputs:
  RetentionDays:
    Value: !Ref RetentionDays
