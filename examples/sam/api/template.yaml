Transform: AWS::Serverless-2016-10-31
Description: Takes orders over HTTP, and publishes them.

Parameters:
  TopicArn:
    Type: String

Globals:
  Function:
    Runtime: nodejs22.x
    Environment:
      Variables:
        TOPIC_ARN: !Ref TopicArn

Resources:
  Order:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: src/
      Handler: order.handler
      AutoPublishAlias: live
      Policies:
        - Statement:
            - Effect: Allow
              Action: sns:Publish
              Resource: !Ref TopicArn
      Events:
        Post:
          Type: Api
          Properties:
            Method: post
            Path: /orders

Outputs:
  Url:
    Value: !Sub https://${ServerlessRestApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/Prod/orders
