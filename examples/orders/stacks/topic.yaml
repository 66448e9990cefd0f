Description: The topic that orders are published to

Parameters:
  TopicName:
    Type: String

Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: !Ref TopicName

Outputs:
  TopicArn:
    Value: !Ref Topic
