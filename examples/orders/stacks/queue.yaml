Description: The queue that holds orders until a worker takes them

Parameters:
  TopicArn:
    Type: String

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 30

  Subscription:
    Type: AWS::SNS::Subscription
    Properties:
      TopicArn: !Ref TopicArn
      Protocol: sqs
      Endpoint: !GetAtt Queue.Arn

  TopicMaySend:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: sns.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals: {"aws:SourceArn": !Ref TopicArn}

Outputs:
  QueueArn:
    Value: !GetAtt Queue.Arn
  SubscribedTo:
    Value: !Ref TopicArn
