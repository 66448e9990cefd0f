import { PublishCommand, SNSClient } from "@aws-sdk/client-sns";

const sns = new SNSClient();

export async function handler(event) {
  await sns.send(new PublishCommand({ TopicArn: process.env.TOPIC_ARN, Message: event.body }));
  return { statusCode: 202 };
}
