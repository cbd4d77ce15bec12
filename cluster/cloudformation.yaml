AWSTemplateFormatVersion: "2010-09-09"
Description: The bucket, roles, security group and launch templates behind clsweep's cluster/aws.yaml

Parameters:
  SshCidr:
    Type: String
    Description: The addresses that may reach the nodes by SSH, such as 203.0.113.7/32
    AllowedPattern: ^(\d{1,3}\.){3}\d{1,3}/(1[6-9]|2\d|3[0-2])$
    ConstraintDescription: must be an IPv4 range from /16 to /32
  # One image for all nodes, because Ray refuses a worker whose Python differs from the head's.
  # The default's own PyTorch is not used, but most of its CUDA libraries are: see cluster/link_cuda.py.
  # AWS's release notes of October 2026 list it, with driver 595 and support for the instance types of aws.yaml.
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Description: The SSM parameter that names an Amazon Linux 2023 image with an NVIDIA driver for CUDA 13
    Default: /aws/service/deeplearning/ami/x86_64/oss-nvidia-driver-gpu-pytorch-2.13-amazon-linux-2023/latest/ami-id

Resources:
  # CloudFormation deletes only an empty bucket, so deleting the stack cannot lose results.
  Bucket:
    Type: AWS::S3::Bucket
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          # A worker that dies in mid-upload leaves parts that are billed but never listed.
          - Status: Enabled
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}

  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: clsweep nodes
      SecurityGroupIngress:
        - Description: SSH, which also carries the dashboard and MLflow
          IpProtocol: tcp
          FromPort: 22
          ToPort: 22
          CidrIp: !Ref SshCidr

  TrafficBetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      Description: Ray and NCCL choose their ports at random
      GroupId: !GetAtt SecurityGroup.GroupId
      SourceSecurityGroupId: !GetAtt SecurityGroup.GroupId
      IpProtocol: "-1"

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}

  StorePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref HeadRole, !Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetBucketLocation]
            Resource: !GetAtt Bucket.Arn
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: !Sub ${Bucket.Arn}/*

  AutoscalerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref HeadRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: FindNodes
            Effect: Allow
            Action: [ec2:DescribeInstances]
            Resource: "*"
          - Sid: LaunchWorkers
            Effect: Allow
            Action: [ec2:RunInstances]
            Resource: "*"
            Condition:
              ArnEquals:
                ec2:LaunchTemplate: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/${WorkerTemplate}
          - Sid: TagWorkersAtLaunch
            Effect: Allow
            Action: [ec2:CreateTags]
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              StringEquals: {ec2:CreateAction: RunInstances}
          - Sid: ManageOwnNodes
            Effect: Allow
            Action: [ec2:CreateTags, ec2:TerminateInstances]
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              StringLike: {aws:ResourceTag/ray-cluster-name: clsweep*}
          - Sid: GiveWorkersTheirRole
            Effect: Allow
            Action: [iam:PassRole]
            Resource: !GetAtt WorkerRole.Arn
          # EC2 makes this role, with the caller's rights, on an account's first spot request.
          - Sid: FirstSpotRequest
            Effect: Allow
            Action: [iam:CreateServiceLinkedRole]
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/spot.amazonaws.com/*
            Condition:
              StringEquals: {iam:AWSServiceName: spot.amazonaws.com}

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref HeadRole]

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref WorkerRole]

  # aws.yaml finds these two by name, so no id is copied by hand.
  HeadTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: clsweep-head
      LaunchTemplateData:
        ImageId: !Ref Image
        IamInstanceProfile: {Arn: !GetAtt HeadProfile.Arn}
        SecurityGroupIds: [!GetAtt SecurityGroup.GroupId]

  WorkerTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: clsweep-worker
      LaunchTemplateData:
        ImageId: !Ref Image
        IamInstanceProfile: {Arn: !GetAtt WorkerProfile.Arn}
        SecurityGroupIds: [!GetAtt SecurityGroup.GroupId]

Outputs:
  Store:
    Description: The value for --store
    Value: !Sub s3://${Bucket}/store
