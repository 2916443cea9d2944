AWSTemplateFormatVersion: "2010-09-09"
Description: Sends one team's Throttle Doctor incidents to PagerDuty, or to a webhook.

#   Incident Update -> rules -> API destination -> PagerDuty          failed deliveries -> queue -> alarm
#
# The event contains the request for each severity threshold. The rules only filter by team and select one.
# Deploy it in the account and Region of the Throttle Doctor stack, once for each team.

Parameters:
  RoutingKey:
    Type: String
    NoEcho: true
    Default: ""
    AllowedPattern: ^$|^[0-9A-Za-z]{32}$
    ConstraintDescription: must be the 32 characters of an Events API v2 integration key, or empty
    Description: The integration key of your PagerDuty service. Leave it empty for a webhook.
  Url:
    Type: String
    NoEcho: true # a webhook's URL often contains its token
    Default: https://events.pagerduty.com/v2/enqueue
    AllowedPattern: ^https://\S+$
    ConstraintDescription: must start with https://
    Description: https://events.eu.pagerduty.com/v2/enqueue for PagerDuty's EU region, or your webhook.
  Authorization:
    Type: String
    NoEcho: true
    Default: ""
    Description: For a webhook, the value of the Authorization header, such as Bearer and a token.
  Teams:
    Type: String
    Default: ""
    AllowedPattern: ^(?!.*(, | ,)).*$
    ConstraintDescription: must be names separated by commas, with no spaces around the commas
    Description: Page only for these teams' tables. A table without a team belongs to "unowned".
  ExceptTeams:
    Type: String
    Default: ""
    AllowedPattern: ^(?!.*(, | ,)).*$
    ConstraintDescription: must be names separated by commas, with no spaces around the commas
    Description: If Teams is empty, page for all tables except those of these teams, which have their own pager stacks.
  MinSeverity:
    Type: String
    Default: high
    AllowedValues: [low, medium, high]
    Description: The least severity that pages, unless a table's throttle-doctor:page tag says otherwise.
  HealthTopicArn:
    Type: String
    AllowedPattern: ^arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:[\w-]+$
    ConstraintDescription: must be the ARN of an SNS topic
    Description: Notified when a page cannot be delivered. You can use the Throttle Doctor stack's output of this name.
  EventBusName:
    Type: String
    Default: default
    AllowedPattern: ^[\w.\-/]+$
    Description: The same as the Throttle Doctor stack's parameter of this name.
  PermissionsBoundary:
    Type: String
    Default: ""
    AllowedPattern: ^$|^arn:aws[a-z-]*:iam::(\d{12}|aws):policy/[\w+=,.@/-]+$
    ConstraintDescription: must be a managed policy's ARN, or empty
    Description: The ARN of a managed policy to set as the permissions boundary of every role.

Rules:
  PagerDutyNeedsAKey:
    RuleCondition: !Contains
      - [https://events.pagerduty.com/v2/enqueue, https://events.eu.pagerduty.com/v2/enqueue]
      - !Ref Url
    Assertions:
      - Assert: !Not [!Equals [!Ref RoutingKey, ""]]
        AssertDescription: Give a RoutingKey for PagerDuty, or the Url of a webhook.
  OneListOfTeams:
    Assertions:
      - Assert: !Or [!Equals [!Ref Teams, ""], !Equals [!Ref ExceptTeams, ""]]
        AssertDescription: Give Teams or ExceptTeams, and not both.

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  HasRoutingKey: !Not [!Equals [!Ref RoutingKey, ""]]
  HasAuthorization: !Not [!Equals [!Ref Authorization, ""]]
  HasTeams: !Not [!Equals [!Ref Teams, ""]]

Resources:
  # ---------------------------------------------------------------- API destination

  # EventBridge stores these values in Secrets Manager, and adds them to each request.
  Connection:
    Type: AWS::Events::Connection
    Properties:
      AuthorizationType: API_KEY
      AuthParameters:
        ApiKeyAuthParameters: !If
          - HasAuthorization
          - {ApiKeyName: Authorization, ApiKeyValue: !Ref Authorization}
          - {ApiKeyName: Sent-By, ApiKeyValue: throttle-doctor} # a connection requires a header
        InvocationHttpParameters: !If
          - HasRoutingKey
          - BodyParameters: [{Key: routing_key, Value: !Ref RoutingKey, IsValueSecret: true}]
          - !Ref AWS::NoValue

  Destination:
    Type: AWS::Events::ApiDestination
    Properties:
      ConnectionArn: !GetAtt Connection.Arn
      InvocationEndpoint: !Ref Url
      HttpMethod: POST
      InvocationRateLimitPerSecond: 2 # PagerDuty accepts about 120 a minute per routing key

  # ---------------------------------------------------------------- Rules

  TriggerRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Opens or updates a page.
      EventBusName: !Ref EventBusName
      EventPattern:
        source: [throttle-doctor]
        detail-type: [Incident Update]
        detail:
          teams: !If [HasTeams, !Split [",", !Ref Teams], [{anything-but: !Split [",", !Ref ExceptTeams]}]]
          pager: {trigger: [!Ref MinSeverity]}
      Targets:
        - Id: pager
          Arn: !GetAtt Destination.Arn
          RoleArn: !GetAtt RulesRole.Arn
          InputPath: !Sub $.detail.pager.requests.${MinSeverity}
          RetryPolicy: {MaximumEventAgeInSeconds: 900, MaximumRetryAttempts: 185} # then FailedPageAlarm fires
          DeadLetterConfig: {Arn: !GetAtt FailureQueue.Arn}

  ResolveRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Resolves a page.
      EventBusName: !Ref EventBusName
      EventPattern:
        source: [throttle-doctor, throttle-doctor.pager] # the second is for a resolve that has no message
        detail-type: [Incident Update]
        detail:
          teams: !If [HasTeams, !Split [",", !Ref Teams], [{anything-but: !Split [",", !Ref ExceptTeams]}]]
          pager: {resolve: [!Ref MinSeverity]}
      Targets:
        - Id: pager
          Arn: !GetAtt Destination.Arn
          RoleArn: !GetAtt RulesRole.Arn
          InputPath: !Sub $.detail.pager.requests.${MinSeverity}
          RetryPolicy: {MaximumEventAgeInSeconds: 86400, MaximumRetryAttempts: 185} # the maximums
          DeadLetterConfig: {Arn: !GetAtt FailureQueue.Arn}

  RulesRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {"aws:SourceAccount": !Ref AWS::AccountId}}
      Policies:
        - PolicyName: deliver
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: events:InvokeApiDestination
                Resource: [!GetAtt Destination.Arn, !GetAtt Destination.ArnForPolicy] # with and without its id

  # ---------------------------------------------------------------- Failed deliveries

  FailureQueue:
    Type: AWS::SQS::Queue
    Properties: {SqsManagedSseEnabled: true}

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
                aws:SourceArn: [!GetAtt TriggerRule.Arn, !GetAtt ResolveRule.Arn]

  FailedPageAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        The pager stack ${AWS::StackName} could not deliver a page or its resolve, so a table may be throttling
        with nobody paged. List open incidents: throttle-doctor findings list --open. The cause is in the
        ERROR_MESSAGE attribute of the messages in ${FailureQueue.QueueName}. Then purge the queue, or this
        alarm fires again each day: aws sqs purge-queue --region ${AWS::Region} --queue-url ${FailureQueue}
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt FailureQueue.QueueName}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref HealthTopicArn]

  # An alarm notifies only on a state change. A daily reset makes it notify again while deliveries still fail.
  FailedPageReminder:
    Type: AWS::Scheduler::Schedule
    Properties:
      ScheduleExpression: rate(1 day)
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Sub arn:${AWS::Partition}:scheduler:::aws-sdk:cloudwatch:setAlarmState
        RoleArn: !GetAtt ReminderRole.Arn
        Input: !Sub '{"AlarmName": "${FailedPageAlarm}", "StateValue": "INSUFFICIENT_DATA", "StateReason": "Daily check"}'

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
              - {Effect: Allow, Action: "cloudwatch:SetAlarmState", Resource: !GetAtt FailedPageAlarm.Arn}

Outputs:
  FailureQueueUrl:
    Description: Retains undelivered requests for four days, with the error.
    Value: !Ref FailureQueue
