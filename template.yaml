AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Throttle Doctor reports why a DynamoDB table is throttling, and which fix will work.

#   alarms, rules, sweep -> work queue -> analyze -> findings table -> stream -> notify -> SNS, EventBridge
#
# No resource has a fixed name, so one account can hold several copies of the stack.
# With OrganizationId or SpokeAccounts it is also a hub, for the spoke.yaml stacks that reference it.

Parameters:
  AlertEmail:
    Type: String
    Default: ""
    AllowedPattern: ^$|^[^@\s]+@[^@\s]+$
    ConstraintDescription: must be one email address, or empty
    Description: Receives the alerts and the stack's health alarms. Confirm both subscriptions.
  MinSeverity:
    Type: String
    Default: medium
    AllowedValues: [low, medium, high]
    Description: Incidents below this severity are stored without a notification.
  CreateAlarms:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Set to false if your own alarms already monitor DynamoDB's throttle metrics.
  AlarmThreshold:
    Type: Number
    Default: 1
    MinValue: 1
    Description: Throttle events per minute that trigger an immediate analysis. The sweep detects lower rates.
  IncludeTables:
    Type: String
    Default: "*"
    Description: Tables to monitor, as comma-separated names or account/Region/name. * and ? are wildcards.
  ExcludeTables:
    Type: String
    Default: ""
    Description: Tables to exclude, in the same format as IncludeTables.
  TeamTags:
    Type: String
    Default: team,squad,owner
    Description: Comma-separated, case-insensitive tag keys that name a table's team. The first one present is used.
  ShowKeys:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Include the values of hot keys, which are customer data, in findings and messages.
  CreateChatTopic:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Add a topic in Amazon Q Developer's format, for Slack and Microsoft Teams.
  EventBusName:
    Type: String
    Default: default
    AllowedPattern: ^[\w.\-/]+$
    Description: An existing bus, which receives an event for each incident update.
  Prices:
    Type: String
    Default: ""
    AllowedPattern: ^$|^\{.*\}$
    ConstraintDescription: must be a JSON object on one line, or empty
    Description: Your DynamoDB prices as JSON. Estimates otherwise use each Region's list prices.
  RetentionDays:
    Type: Number
    Default: 90
    MinValue: 2
    Description: Days to retain an incident after it ends.
  MaxConcurrency:
    Type: Number
    Default: 4
    MinValue: 2
    MaxValue: 100
    Description: Maximum concurrent analyses from the queue. A new account's Lambda concurrency quota can be as low as 10.
  OrganizationId:
    Type: String
    Default: ""
    AllowedPattern: ^$|^o-[a-z0-9]{10,32}$
    ConstraintDescription: must be an organization's id, such as o-a1b2c3d4e5, or empty
    Description: Accept spokes from every account in this organization.
  SpokeAccounts:
    Type: String
    Default: ""
    AllowedPattern: ^$|^\d{12}(,\d{12})*$
    ConstraintDescription: must be 12-digit account ids separated by commas with no spaces, or empty
    Description: Accept spokes from these accounts, and alert if one never sends a heartbeat. List this account to monitor its other Regions.
  PermissionsBoundary:
    Type: String
    Default: ""
    AllowedPattern: ^$|^arn:aws[a-z-]*:iam::(\d{12}|aws):policy/[\w+=,.@/-]+$
    ConstraintDescription: must be a managed policy's ARN, or empty
    Description: The ARN of a managed policy to set as the permissions boundary of every role.

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  HasEmail: !Not [!Equals [!Ref AlertEmail, ""]]
  HasAlarms: !Equals [!Ref CreateAlarms, "true"]
  HasChat: !Equals [!Ref CreateChatTopic, "true"]
  HasOrganization: !Not [!Equals [!Ref OrganizationId, ""]]
  HasSpokeAccounts: !Not [!Equals [!Ref SpokeAccounts, ""]]
  IsHub: !Or [!Condition HasOrganization, !Condition HasSpokeAccounts]

Globals:
  Function:
    Runtime: python3.14
    Architectures: [x86_64]
    Handler: app.handler
    MemorySize: 256
    Timeout: 120
    Layers: [!Ref CoreLayer]
    Environment:
      Variables:
        STACK_NAME: !Ref AWS::StackName
        STACK_ACCOUNT: !Ref AWS::AccountId
        FINDINGS_TABLE: !Ref ThrottleDoctorFindings
        WORK_QUEUE_URL: !Ref WorkQueue
        ALERTS_TOPIC_ARN: !Ref AlertsTopic
        CHAT_TOPIC_ARN: !If [HasChat, !Ref ChatTopic, ""]
        SELFTEST_TOPIC_ARN: !Ref SelftestTopic
        EVENT_BUS: !Ref EventBusName
        MIN_SEVERITY: !Ref MinSeverity
        SHOW_KEYS: !Ref ShowKeys
        INCLUDE_TABLES: !Ref IncludeTables
        EXCLUDE_TABLES: !Ref ExcludeTables
        TEAM_TAGS: !Ref TeamTags
        PRICES: !Ref Prices
        RETENTION_DAYS: !Ref RetentionDays
        SPOKE_BUS: !If [IsHub, !Ref SpokeBus, ""]

Resources:
  # ---------------------------------------------------------------- Alarms on every table and GSI
  # Each table or GSI is a contributor with its own state. One datapoint in five suffices: metrics arrive late.

  TableReadsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmDescription: Reads on a table are throttled. Throttle Doctor diagnoses the cause.
      Metrics:
        - Id: throttles
          Period: 60
          ReturnData: true
          Expression: >-
            SELECT SUM(ReadThrottleEvents) FROM SCHEMA("AWS/DynamoDB", TableName)
            GROUP BY TableName ORDER BY SUM() DESC
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: !Ref AlarmThreshold
      DatapointsToAlarm: 1
      EvaluationPeriods: 5
      TreatMissingData: notBreaching

  TableWritesAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmDescription: Writes to a table are throttled. Throttle Doctor diagnoses the cause.
      Metrics:
        - Id: throttles
          Period: 60
          ReturnData: true
          Expression: >-
            SELECT SUM(WriteThrottleEvents) FROM SCHEMA("AWS/DynamoDB", TableName)
            GROUP BY TableName ORDER BY SUM() DESC
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: !Ref AlarmThreshold
      DatapointsToAlarm: 1
      EvaluationPeriods: 5
      TreatMissingData: notBreaching

  IndexReadsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmDescription: Reads on a GSI are throttled. Throttle Doctor diagnoses the cause.
      Metrics:
        - Id: throttles
          Period: 60
          ReturnData: true
          Expression: >-
            SELECT SUM(ReadThrottleEvents) FROM SCHEMA("AWS/DynamoDB", TableName, GlobalSecondaryIndexName)
            GROUP BY TableName, GlobalSecondaryIndexName ORDER BY SUM() DESC
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: !Ref AlarmThreshold
      DatapointsToAlarm: 1
      EvaluationPeriods: 5
      TreatMissingData: notBreaching

  IndexWritesAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmDescription: Writes to a GSI are throttled. Throttle Doctor diagnoses the cause.
      Metrics:
        - Id: throttles
          Period: 60
          ReturnData: true
          Expression: >-
            SELECT SUM(WriteThrottleEvents) FROM SCHEMA("AWS/DynamoDB", TableName, GlobalSecondaryIndexName)
            GROUP BY TableName, GlobalSecondaryIndexName ORDER BY SUM() DESC
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: !Ref AlarmThreshold
      DatapointsToAlarm: 1
      EvaluationPeriods: 5
      TreatMissingData: notBreaching

  # ---------------------------------------------------------------- Rules and the work queue

  ThrottleAlarmRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Any alarm on a DynamoDB throttle metric entered the ALARM state.
      EventPattern:
        source: [aws.cloudwatch]
        detail-type: [CloudWatch Alarm State Change, CloudWatch Alarm Contributor State Change]
        detail:
          state: {value: [ALARM]}
          configuration:
            metrics:
              $or:
                - metricStat:
                    metric:
                      namespace: [AWS/DynamoDB]
                      name: [ThrottledRequests, {suffix: ThrottleEvents}]
                - expression: [{wildcard: "*Throttle*AWS/DynamoDB*"}]
      Targets:
        - {Id: queue, Arn: !GetAtt WorkQueue.Arn, DeadLetterConfig: {Arn: !GetAtt FailureQueue.Arn}}

  CompositeAlarmRule:
    Type: AWS::Events::Rule
    Properties:
      Description: A composite alarm entered the ALARM state. Its event does not include its child alarms' metrics.
      EventPattern:
        source: [aws.cloudwatch]
        detail-type: [CloudWatch Alarm State Change]
        detail:
          state: {value: [ALARM]}
          configuration: {alarmRule: [{exists: true}]}
      Targets:
        - {Id: queue, Arn: !GetAtt WorkQueue.Arn, DeadLetterConfig: {Arn: !GetAtt FailureQueue.Arn}}

  RefusedUpdateRule:
    Type: AWS::Events::Rule
    Properties:
      Description: An UpdateTable call exceeded a quota. Requires a CloudTrail trail.
      EventPattern:
        source: [aws.dynamodb]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          eventSource: [dynamodb.amazonaws.com]
          eventName: [UpdateTable]
          errorCode: [LimitExceededException]
      Targets:
        - {Id: queue, Arn: !GetAtt WorkQueue.Arn, DeadLetterConfig: {Arn: !GetAtt FailureQueue.Arn}}

  ScaledToMaxRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Auto scaling raised a table or a GSI to its maximum capacity.
      EventPattern:
        source: [aws.application-autoscaling]
        detail-type: [Application Auto Scaling Scaling Activity State Change]
        detail:
          serviceNamespace: [dynamodb]
          scaledToMax: [true]
      Targets:
        - {Id: queue, Arn: !GetAtt WorkQueue.Arn, DeadLetterConfig: {Arn: !GetAtt FailureQueue.Arn}}

  RequestRule:
    Type: AWS::Events::Rule
    Properties:
      Description: An analysis was requested.
      EventPattern:
        source: [throttle-doctor]
        detail-type: [Analyze Table]
      Targets:
        - {Id: queue, Arn: !GetAtt WorkQueue.Arn, DeadLetterConfig: {Arn: !GetAtt FailureQueue.Arn}}

  CheckRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Enqueues a periodic check job, so that the health alarms detect a stalled queue even when no table is throttled.
      ScheduleExpression: rate(10 minutes)
      Targets:
        - Id: queue
          Arn: !GetAtt WorkQueue.Arn
          Input: '{"job": "check"}'
          DeadLetterConfig: {Arn: !GetAtt FailureQueue.Arn}

  WorkQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      # Six times the function's timeout, as AWS recommends. The function shortens it for a record that fails.
      VisibilityTimeout: 720
      RedrivePolicy: {deadLetterTargetArn: !GetAtt FailureQueue.Arn, maxReceiveCount: 5}

  FailureQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600 # 14 days, the maximum

  WorkQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref WorkQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt WorkQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt ThrottleAlarmRule.Arn
                  - !GetAtt CompositeAlarmRule.Arn
                  - !GetAtt RefusedUpdateRule.Arn
                  - !GetAtt ScaledToMaxRule.Arn
                  - !GetAtt RequestRule.Arn
                  - !GetAtt CheckRule.Arn
                  - !If [IsHub, !GetAtt SpokeRule.Arn, !Ref AWS::NoValue]

  FailureQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref FailureQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt FailureQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt ThrottleAlarmRule.Arn
                  - !GetAtt CompositeAlarmRule.Arn
                  - !GetAtt RefusedUpdateRule.Arn
                  - !GetAtt ScaledToMaxRule.Arn
                  - !GetAtt RequestRule.Arn
                  - !GetAtt CheckRule.Arn
                  - !If [IsHub, !GetAtt SpokeRule.Arn, !Ref AWS::NoValue]

  # ---------------------------------------------------------------- Hub only: the bus that spokes send to

  SpokeBus:
    Type: AWS::Events::EventBus
    Condition: IsHub
    Properties:
      # Spokes derive their role names from this name, so it must be short and unique to the hub.
      Name: !Sub
        - throttle-doctor-${Id}
        - Id: !Select [0, !Split ["-", !Select [2, !Split ["/", !Ref AWS::StackId]]]]

  # CloudFormation identifies a bus policy by StatementId alone, so the id must be unique to the hub.
  OrganizationMaySend:
    Type: AWS::Events::EventBusPolicy
    Condition: HasOrganization
    Properties:
      EventBusName: !Ref SpokeBus
      StatementId: !Sub ${SpokeBus}-organization
      Statement:
        Effect: Allow
        Principal: "*"
        Action: events:PutEvents
        Resource: !GetAtt SpokeBus.Arn
        Condition: {StringEquals: {"aws:PrincipalOrgID": !Ref OrganizationId}}

  AccountsMaySend:
    Type: AWS::Events::EventBusPolicy
    Condition: HasSpokeAccounts
    Properties:
      EventBusName: !Ref SpokeBus
      StatementId: !Sub ${SpokeBus}-accounts
      Statement:
        Effect: Allow
        Principal: {AWS: !Split [",", !Ref SpokeAccounts]}
        Action: events:PutEvents
        Resource: !GetAtt SpokeBus.Arn

  # Forwards the whole event, because the envelope is the only part that a sender cannot forge.
  SpokeRule:
    Type: AWS::Events::Rule
    Condition: IsHub
    Properties:
      Description: A spoke forwarded an event, or sent its heartbeat.
      EventBusName: !Ref SpokeBus
      EventPattern:
        source: [aws.application-autoscaling, aws.cloudwatch, aws.dynamodb, aws.events, throttle-doctor]
        detail-type:
          - Analyze Table
          - Application Auto Scaling Scaling Activity State Change
          - AWS API Call via CloudTrail
          - CloudWatch Alarm Contributor State Change
          - CloudWatch Alarm State Change
          - Scheduled Event
      Targets:
        - {Id: queue, Arn: !GetAtt WorkQueue.Arn, DeadLetterConfig: {Arn: !GetAtt FailureQueue.Arn}}

  # ---------------------------------------------------------------- Functions

  CoreLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata: {BuildMethod: python3.14, BuildArchitecture: x86_64}
    Properties:
      LayerName: !Sub ${AWS::StackName}-core
      ContentUri: layers/core
      CompatibleRuntimes: [python3.14]
      RetentionPolicy: Delete

  AnalyzeFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Diagnoses a table, and stores the incident with its messages.
      CodeUri: functions/analyze
      MemorySize: 512
      Environment:
        Variables:
          SPOKE_ACCOUNTS: !Ref SpokeAccounts
      Role: !GetAtt AnalyzeRole.Arn
      LoggingConfig: {LogGroup: !Ref AnalyzeLogs}
      EventInvokeConfig:
        DestinationConfig:
          # A failed asynchronous invocation goes to the work queue, so all retries share one redrive path.
          OnFailure: {Type: SQS, Destination: !GetAtt WorkQueue.Arn}
      Events:
        Work:
          Type: SQS
          Properties:
            Queue: !GetAtt WorkQueue.Arn
            BatchSize: 5
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref MaxConcurrency}

  AnalyzeRole:
    Type: AWS::IAM::Role
    Metadata:
      # cfn-lint's action list lacks DescribeAlarmContributors. The tests check the other actions against it.
      cfn-lint: {config: {ignore_checks: [W3037]}}
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: look
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:DescribeTable, dynamodb:DescribeContributorInsights, dynamodb:ListTagsOfResource]
                Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/*
              - Effect: Allow
                Action: lambda:GetFunctionConcurrency
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:*
              - Effect: Allow
                Action: cloudwatch:GetInsightRuleReport
                Resource: !Sub arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:insight-rule/DynamoDBContributorInsights-*
              - Effect: Allow
                Action:
                  - application-autoscaling:DescribeScalableTargets
                  - application-autoscaling:DescribeScalingActivities
                  - application-autoscaling:DescribeScalingPolicies
                  - application-autoscaling:DescribeScheduledActions
                  - cloudformation:DescribeStackResources # called with a table name, not a stack
                  - cloudtrail:LookupEvents
                  - cloudwatch:DescribeAlarmContributors
                  - cloudwatch:DescribeAlarms
                  - cloudwatch:GetMetricData
                  - cloudwatch:ListMetrics
                Resource: "*" # no resource-level permissions; DescribeAlarms needs * for composite alarms
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt ThrottleDoctorFindings.Arn
              - Effect: Allow
                Action:
                  - sqs:ChangeMessageVisibility
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                  - sqs:SendMessage
                Resource: !GetAtt WorkQueue.Arn
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt AnalyzeLogs.Arn
              - !If
                - HasOrganization
                - Effect: Allow
                  Action: sts:AssumeRole
                  Resource: !Sub arn:${AWS::Partition}:iam::*:role/${SpokeBus}-*
                  Condition: {StringEquals: {"aws:ResourceOrgID": !Ref OrganizationId}}
                - !Ref AWS::NoValue
              - !If
                - HasSpokeAccounts
                - Effect: Allow
                  Action: sts:AssumeRole
                  Resource: !Sub arn:${AWS::Partition}:iam::*:role/${SpokeBus}-*
                  Condition: {StringEquals: {"aws:ResourceAccount": !Split [",", !Ref SpokeAccounts]}}
                - !Ref AWS::NoValue

  AnalyzeLogs:
    Type: AWS::Logs::LogGroup
    Properties: {RetentionInDays: 30}

  NotifyFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Publishes the messages in the outbox.
      CodeUri: functions/notify
      Role: !GetAtt NotifyRole.Arn
      LoggingConfig: {LogGroup: !Ref NotifyLogs}
      # A message stays in the outbox until it is sent, so the next scheduled invocation is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        NewMessage:
          Type: DynamoDB
          Properties:
            Stream: !GetAtt ThrottleDoctorFindings.StreamArn
            StartingPosition: TRIM_HORIZON
            BatchSize: 1000
            MaximumRetryAttempts: 0
            FilterCriteria:
              Filters:
                - Pattern: '{"eventName": ["INSERT"], "dynamodb": {"Keys": {"pk": {"S": [{"prefix": "OUTBOX#"}]}}}}'
        EveryMinute:
          Type: Schedule
          Properties: {Schedule: rate(1 minute)}

  NotifyRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:UpdateItem]
                Resource: !GetAtt ThrottleDoctorFindings.Arn
              - Effect: Allow
                Action: [dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator]
                Resource: !GetAtt ThrottleDoctorFindings.StreamArn
              - Effect: Allow
                Action: dynamodb:ListStreams
                Resource: "*" # no resource-level permissions
              - Effect: Allow
                Action: sns:Publish
                Resource: [!Ref AlertsTopic, !Ref SelftestTopic, !If [HasChat, !Ref ChatTopic, !Ref AWS::NoValue]]
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBusName}
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt NotifyLogs.Arn

  NotifyLogs:
    Type: AWS::Logs::LogGroup
    Properties: {RetentionInDays: 30}

  SweepFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Enqueues tables that have an open incident, or throttling that no event reported.
      CodeUri: functions/sweep
      Role: !GetAtt SweepRole.Arn
      LoggingConfig: {LogGroup: !Ref SweepLogs}
      # Consecutive sweeps query overlapping periods, so the next sweep is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300}
      Events:
        EveryFiveMinutes:
          Type: Schedule
          Properties: {Schedule: rate(5 minutes)}

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: look
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - application-autoscaling:DescribeScalingActivities
                  - cloudwatch:GetMetricData
                  - cloudwatch:ListMetrics
                Resource: "*" # no resource-level permissions
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub ${ThrottleDoctorFindings.Arn}/index/followed
              - !If
                - IsHub
                - Effect: Allow
                  Action: dynamodb:Query
                  Resource: !GetAtt ThrottleDoctorFindings.Arn
                  Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["SPOKES#*"]}}
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt WorkQueue.Arn
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SweepLogs.Arn

  SweepLogs:
    Type: AWS::Logs::LogGroup
    Properties: {RetentionInDays: 30}

  # ---------------------------------------------------------------- Findings and alerts

  # This logical id is part of the table name, by which every stack excludes all findings tables from analysis.
  ThrottleDoctorFindings:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate # deleted only if the first deployment rolls back
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: id, AttributeType: S}
        - {AttributeName: month_shard, AttributeType: S}
        - {AttributeName: followed_shard, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: by-month
          KeySchema: [{AttributeName: month_shard, KeyType: HASH}, {AttributeName: id, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
        - IndexName: followed
          KeySchema: [{AttributeName: followed_shard, KeyType: HASH}, {AttributeName: id, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
      StreamSpecification: {StreamViewType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  AlertsTopic:
    Type: AWS::SNS::Topic
    Properties: {DisplayName: Throttle Doctor, KmsMasterKeyId: alias/aws/sns}

  AlertsEmail:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties: {TopicArn: !Ref AlertsTopic, Protocol: email, Endpoint: !Ref AlertEmail}

  ChatTopic:
    Type: AWS::SNS::Topic
    Condition: HasChat
    Properties: {KmsMasterKeyId: alias/aws/sns}

  # Receives selftest messages instead of AlertsTopic, so that they notify no subscriber.
  SelftestTopic:
    Type: AWS::SNS::Topic
    Properties: {KmsMasterKeyId: alias/aws/sns}

  # PutEvents accepts events for a bus that does not exist, and drops them. Creating a rule on it fails.
  EventBusMustExist:
    Type: AWS::Events::Rule
    Properties:
      Description: Disabled. Makes the Throttle Doctor deployment fail if the EventBusName bus does not exist.
      EventBusName: !Ref EventBusName
      State: DISABLED
      EventPattern: {source: [throttle-doctor]}

  # ---------------------------------------------------------------- Health alarms
  # Each has a warm-up period, during which the functions start and subscriptions are confirmed.

  # Alarms cannot publish under the AWS-managed key. This topic carries only their names and states.
  HealthTopic:
    Type: AWS::SNS::Topic
    Properties: {DisplayName: Throttle Doctor health}

  HealthTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref HealthTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref HealthTopic
            Condition: {StringEquals: {"aws:SourceAccount": !Ref AWS::AccountId}}

  HealthEmail:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties: {TopicArn: !Ref HealthTopic, Protocol: email, Endpoint: !Ref AlertEmail}

  FailedWorkAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Throttle Doctor failed to process an event, so a table may be throttling unreported. The cause is in
        the log group ${AnalyzeLogs}. Once it is fixed: aws sqs start-message-move-task --region ${AWS::Region}
        --source-arn ${FailureQueue.Arn} --destination-arn ${WorkQueue.Arn}
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt FailureQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 30, OnlyStartEvaluatingAfterWarmUpPeriodEnds: true}
      AlarmActions: [!Ref HealthTopic]

  # Lambda reports 0 errors for a successful invocation, so one metric detects both failing and absent sweeps.
  SilentSweepAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        No sweep has succeeded for 20 minutes, so Throttle Doctor may not be tracking open incidents.
        See the log group ${SweepLogs}.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref SweepFunction}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 4
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: breaching
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 30, OnlyStartEvaluatingAfterWarmUpPeriodEnds: true}
      AlarmActions: [!Ref HealthTopic]

  SilentNotifyAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Throttle Doctor has been failing to send its messages for 10 minutes. They wait in the findings table
        and are sent once the cause is fixed. See the log group ${NotifyLogs}.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref NotifyFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 2
      TreatMissingData: breaching
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 30, OnlyStartEvaluatingAfterWarmUpPeriodEnds: true}
      AlarmActions: [!Ref HealthTopic]

  StuckQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        A job has waited 15 minutes in Throttle Doctor's work queue, so alerts are late or not sent at all.
        Check that the event source mapping of ${AnalyzeFunction} is enabled and that the function is not
        throttled. If it is only busy, raise MaxConcurrency.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt WorkQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 900
      TreatMissingData: notBreaching
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 30, OnlyStartEvaluatingAfterWarmUpPeriodEnds: true}
      AlarmActions: [!Ref HealthTopic]

  NoSpokesAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: IsHub
    Properties:
      AlarmDescription: !Sub >-
        No spoke has reached this Throttle Doctor hub for 30 minutes, so other accounts and Regions may throttle
        unreported. Check the hub's OrganizationId and SpokeAccounts, and that each spoke's HubBusArn is
        ${SpokeBus.Arn}.
      Namespace: AWS/Events
      MetricName: TriggeredRules
      Dimensions:
        - {Name: EventBusName, Value: !Ref SpokeBus}
        - {Name: RuleName, Value: !Select [2, !Split ["/", !GetAtt SpokeRule.Arn]]}
      Statistic: Sum
      Period: 1800
      EvaluationPeriods: 1
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 60, OnlyStartEvaluatingAfterWarmUpPeriodEnds: true}
      AlarmActions: [!Ref HealthTopic]

  # An alarm notifies only on a state change, which may precede any subscription. A daily reset makes it notify
  # again if it is still breaching. Scheduler does the reset, because the functions may be what has failed.
  ReminderRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: scheduler.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {"aws:SourceAccount": !Ref AWS::AccountId}}
      Policies:
        - PolicyName: reset
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: cloudwatch:SetAlarmState
                Resource:
                  - !GetAtt FailedWorkAlarm.Arn
                  - !GetAtt SilentSweepAlarm.Arn
                  - !GetAtt SilentNotifyAlarm.Arn
                  - !GetAtt StuckQueueAlarm.Arn
                  - !If [IsHub, !GetAtt NoSpokesAlarm.Arn, !Ref AWS::NoValue]

  FailedWorkReminder:
    Type: AWS::Scheduler::Schedule
    Properties:
      ScheduleExpression: rate(1 day)
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Sub arn:${AWS::Partition}:scheduler:::aws-sdk:cloudwatch:setAlarmState
        RoleArn: !GetAtt ReminderRole.Arn
        Input: !Sub '{"AlarmName": "${FailedWorkAlarm}", "StateValue": "INSUFFICIENT_DATA", "StateReason": "Daily check"}'

  SilentSweepReminder:
    Type: AWS::Scheduler::Schedule
    Properties:
      ScheduleExpression: rate(1 day)
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Sub arn:${AWS::Partition}:scheduler:::aws-sdk:cloudwatch:setAlarmState
        RoleArn: !GetAtt ReminderRole.Arn
        Input: !Sub '{"AlarmName": "${SilentSweepAlarm}", "StateValue": "INSUFFICIENT_DATA", "StateReason": "Daily check"}'

  SilentNotifyReminder:
    Type: AWS::Scheduler::Schedule
    Properties:
      ScheduleExpression: rate(1 day)
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Sub arn:${AWS::Partition}:scheduler:::aws-sdk:cloudwatch:setAlarmState
        RoleArn: !GetAtt ReminderRole.Arn
        Input: !Sub '{"AlarmName": "${SilentNotifyAlarm}", "StateValue": "INSUFFICIENT_DATA", "StateReason": "Daily check"}'

  StuckQueueReminder:
    Type: AWS::Scheduler::Schedule
    Properties:
      ScheduleExpression: rate(1 day)
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Sub arn:${AWS::Partition}:scheduler:::aws-sdk:cloudwatch:setAlarmState
        RoleArn: !GetAtt ReminderRole.Arn
        Input: !Sub '{"AlarmName": "${StuckQueueAlarm}", "StateValue": "INSUFFICIENT_DATA", "StateReason": "Daily check"}'

  NoSpokesReminder:
    Type: AWS::Scheduler::Schedule
    Condition: IsHub
    Properties:
      ScheduleExpression: rate(1 day)
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Sub arn:${AWS::Partition}:scheduler:::aws-sdk:cloudwatch:setAlarmState
        RoleArn: !GetAtt ReminderRole.Arn
        Input: !Sub '{"AlarmName": "${NoSpokesAlarm}", "StateValue": "INSUFFICIENT_DATA", "StateReason": "Daily check"}'

Outputs:
  AlertsTopicArn:
    Description: Plain-text alerts, with attributes for subscription filters.
    Value: !Ref AlertsTopic
  ChatTopicArn:
    Condition: HasChat
    Description: Add this topic to a channel in Amazon Q Developer.
    Value: !Ref ChatTopic
  HealthTopicArn:
    Description: Receives the stack's health alarms.
    Value: !Ref HealthTopic
  FindingsTableName:
    Value: !Ref ThrottleDoctorFindings
  AnalyzeFunctionArn:
    Description: 'Accepts any trigger event, such as {"table": "orders"}.'
    Value: !GetAtt AnalyzeFunction.Arn
  SweepFunctionArn:
    Value: !GetAtt SweepFunction.Arn
  WorkQueueArn:
    Value: !GetAtt WorkQueue.Arn
  FailureQueueArn:
    Value: !GetAtt FailureQueue.Arn
  HubBusArn:
    Condition: IsHub
    Description: For spoke.yaml's parameter of this name.
    Value: !GetAtt SpokeBus.Arn
  HubRoleArn:
    Condition: IsHub
    Description: For spoke.yaml's parameter of this name.
    Value: !GetAtt AnalyzeRole.Arn
