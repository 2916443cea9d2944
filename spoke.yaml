AWSTemplateFormatVersion: "2010-09-09"
Description: Lets a Throttle Doctor hub monitor the DynamoDB tables of this account and Region.

#   alarms, rules, heartbeat -> the hub's bus          the hub's analyze function -> ReaderRole
#
# No code and no transform, so StackSets can deploy it. Tests check that its alarms and patterns match the hub's.

Parameters:
  HubBusArn:
    Type: String
    AllowedPattern: ^arn:aws[a-z-]*:events:[a-z0-9-]+:\d{12}:event-bus/throttle-doctor-[0-9a-f]{8}$
    ConstraintDescription: must be the hub stack's HubBusArn output
    Description: The hub stack's output of this name.
  HubRoleArn:
    Type: String
    AllowedPattern: ^arn:aws[a-z-]*:iam::\d{12}:role/[\w+=,.@/-]+$
    ConstraintDescription: must be the hub stack's HubRoleArn output
    Description: The hub stack's output of this name. No other role may read this account.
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
  PermissionsBoundary:
    Type: String
    Default: ""
    AllowedPattern: ^$|^(arn:aws[a-z-]*:iam::(\d{12}|aws):policy/)?[\w+=,.@-][\w+=,.@/-]*$
    ConstraintDescription: must be a managed policy's ARN or name, or empty
    Description: A managed policy to set as the permissions boundary of both roles. In a StackSet, give its name.

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  # An ARN names one account, and a StackSet passes the same value to all of them.
  BoundaryIsAName: !And
    - !Condition HasBoundary
    - !Not [!Equals [!Select [0, !Split [":", !Ref PermissionsBoundary]], arn]]
  # The hub monitors its own account and Region, so a StackSet that covers them creates no resources there.
  IsSpoke: !Not
    - !Equals
      - !Select [0, !Split [":event-bus/", !Ref HubBusArn]]
      - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}
  HasAlarms: !And [!Condition IsSpoke, !Equals [!Ref CreateAlarms, "true"]]

Resources:
  # ---------------------------------------------------------------- Read access for the hub

  ReaderRole:
    Type: AWS::IAM::Role
    Condition: IsSpoke
    Metadata:
      # cfn-lint's action list lacks DescribeAlarmContributors. The tests check the other actions against it.
      cfn-lint: {config: {ignore_checks: [W3037]}}
    Properties:
      # The hub derives this name. Role names are global, so it includes the Region.
      RoleName: !Sub
        - ${Bus}-${AWS::Region}
        - Bus: !Select [1, !Split ["/", !Ref HubBusArn]]
      PermissionsBoundary: !If
        - BoundaryIsAName
        - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}
        - !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {AWS: !Ref HubRoleArn}, Action: "sts:AssumeRole"}]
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

  # ---------------------------------------------------------------- Alarms on every table and GSI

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

  # ---------------------------------------------------------------- Events forwarded to the hub
  # Only events from this account and Region, so that no other sender can reach the hub through this bus.

  ForwarderRole:
    Type: AWS::IAM::Role
    Condition: IsSpoke
    Properties:
      PermissionsBoundary: !If
        - BoundaryIsAName
        - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}
        - !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {"aws:SourceAccount": !Ref AWS::AccountId}}
      Policies:
        - PolicyName: forward
          PolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: "events:PutEvents", Resource: !Ref HubBusArn}]

  HeartbeatRule:
    Type: AWS::Events::Rule
    Condition: IsSpoke
    DependsOn: ReaderRole # the hub assumes it on each heartbeat
    Properties:
      Description: Registers this spoke with the hub, and triggers a sweep of it.
      ScheduleExpression: rate(5 minutes)
      Targets:
        - {Id: hub, Arn: !Ref HubBusArn, RoleArn: !GetAtt ForwarderRole.Arn}

  ThrottleAlarmRule:
    Type: AWS::Events::Rule
    Condition: IsSpoke
    Properties:
      Description: Any alarm on a DynamoDB throttle metric entered the ALARM state.
      EventPattern:
        account: [!Ref AWS::AccountId]
        region: [!Ref AWS::Region]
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
        - {Id: hub, Arn: !Ref HubBusArn, RoleArn: !GetAtt ForwarderRole.Arn}

  CompositeAlarmRule:
    Type: AWS::Events::Rule
    Condition: IsSpoke
    Properties:
      Description: A composite alarm entered the ALARM state. Its event does not include its child alarms' metrics.
      EventPattern:
        account: [!Ref AWS::AccountId]
        region: [!Ref AWS::Region]
        source: [aws.cloudwatch]
        detail-type: [CloudWatch Alarm State Change]
        detail:
          state: {value: [ALARM]}
          configuration: {alarmRule: [{exists: true}]}
      Targets:
        - {Id: hub, Arn: !Ref HubBusArn, RoleArn: !GetAtt ForwarderRole.Arn}

  RefusedUpdateRule:
    Type: AWS::Events::Rule
    Condition: IsSpoke
    Properties:
      Description: An UpdateTable call exceeded a quota. Requires a CloudTrail trail.
      EventPattern:
        account: [!Ref AWS::AccountId]
        region: [!Ref AWS::Region]
        source: [aws.dynamodb]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          eventSource: [dynamodb.amazonaws.com]
          eventName: [UpdateTable]
          errorCode: [LimitExceededException]
      Targets:
        - {Id: hub, Arn: !Ref HubBusArn, RoleArn: !GetAtt ForwarderRole.Arn}

  ScaledToMaxRule:
    Type: AWS::Events::Rule
    Condition: IsSpoke
    Properties:
      Description: Auto scaling raised a table or a GSI to its maximum capacity.
      EventPattern:
        account: [!Ref AWS::AccountId]
        region: [!Ref AWS::Region]
        source: [aws.application-autoscaling]
        detail-type: [Application Auto Scaling Scaling Activity State Change]
        detail:
          serviceNamespace: [dynamodb]
          scaledToMax: [true]
      Targets:
        - {Id: hub, Arn: !Ref HubBusArn, RoleArn: !GetAtt ForwarderRole.Arn}

  RequestRule:
    Type: AWS::Events::Rule
    Condition: IsSpoke
    Properties:
      Description: An analysis was requested.
      EventPattern:
        account: [!Ref AWS::AccountId]
        region: [!Ref AWS::Region]
        source: [throttle-doctor]
        detail-type: [Analyze Table]
      Targets:
        - {Id: hub, Arn: !Ref HubBusArn, RoleArn: !GetAtt ForwarderRole.Arn}
