# Three stacks in a chain: orders are published to a topic, wait in a queue, and are read by a worker.
# With no `environments:`, they go to the account and region of the ambient AWS settings.
version: 2

components:
  topic:
    template: stacks/topic.yaml
    parameters:
      TopicName: orders

  queue:
    template: stacks/queue.yaml
    parameters:
      TopicArn: {output: topic.TopicArn}

  worker:
    template: stacks/worker.yaml
    parameters:
      QueueArn: {output: queue.QueueArn}
