Description: The topic that orders are published to.

Resources:
  Orders:
    Type: AWS::SNS::Topic

Outputs:
  TopicArn:
    Value: !Ref Orders
