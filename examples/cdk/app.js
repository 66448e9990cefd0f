// Two stacks: one holds the photos and a queue of work, and the other the function that does it.
const cdk = require("aws-cdk-lib");
const { aws_lambda: lambda, aws_s3: s3, aws_sqs: sqs } = cdk;

const app = new cdk.App();

const storage = new cdk.Stack(app, "Photos-Storage", { terminationProtection: true });
const photos = new s3.Bucket(storage, "Originals");
const waiting = new sqs.Queue(storage, "Waiting", { queueName: "photos-waiting" });

const worker = new cdk.Stack(app, "Photos-Worker", { tags: { team: "media" } });
const resize = new lambda.Function(worker, "Resize", {
  runtime: lambda.Runtime.PYTHON_3_13,
  handler: "resize.handle",
  code: lambda.Code.fromAsset("resize"),
  memorySize: 256,
  environment: { BUCKET: photos.bucketName, QUEUE: waiting.queueUrl },
});
photos.grantRead(resize);
waiting.grantConsumeMessages(resize);
