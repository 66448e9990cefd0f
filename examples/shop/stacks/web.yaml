Description: The shop's container, and its log

Parameters:
  ImageTag:
    Type: String
  QueueUrl:
    Type: String

Resources:
  Log:
    Type: AWS::Logs::LogGroup
    Properties: {LogGroupName: /shop/web}

  Task:
    Type: AWS::ECS::TaskDefinition
    Properties:
      Family: shop-web
      ContainerDefinitions:
        - Name: web
          Image: !Sub shop/web:${ImageTag}
          Memory: 256
          Environment:
            - {Name: QUEUE_URL, Value: !Ref QueueUrl}

Outputs:
  ImageTag:
    Value: !Ref ImageTag
