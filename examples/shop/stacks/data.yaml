Description: What the shop keeps

Resources:
  Queue:
    Type: AWS::SQS::Queue

Outputs:
  QueueUrl:
    Value: !Ref Queue
