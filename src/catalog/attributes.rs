//! The `Fn::GetAtt` attributes that keep their values, where no schema says so.

/// Attributes that no update in place moves, beyond the identifier, the ARN and the id.
const FIXED_ATTRIBUTES: [(&str, &[&str]); 13] = [
    ("AWS::ApiGateway::RestApi", &["RootResourceId"]),
    ("AWS::ApiGatewayV2::Api", &["ApiEndpoint"]),
    ("AWS::CloudFront::Distribution", &["DomainName"]),
    ("AWS::Cognito::UserPool", &["ProviderName", "ProviderURL"]),
    ("AWS::EC2::SecurityGroup", &["GroupId"]),
    ("AWS::EC2::VPC", &["DefaultNetworkAcl", "DefaultSecurityGroup"]),
    ("AWS::ECR::Repository", &["RepositoryUri"]),
    ("AWS::ECS::Service", &["Name"]),
    (
        "AWS::ElasticLoadBalancingV2::LoadBalancer",
        &["CanonicalHostedZoneID", "DNSName", "LoadBalancerFullName", "LoadBalancerName"],
    ),
    ("AWS::ElasticLoadBalancingV2::TargetGroup", &["TargetGroupFullName", "TargetGroupName"]),
    ("AWS::RDS::DBCluster", &["Endpoint.Address", "ReadEndpoint.Address"]),
    ("AWS::RDS::DBInstance", &["DbiResourceId", "Endpoint.Address"]),
    ("AWS::S3::Bucket", &["DomainName", "DualStackDomainName", "RegionalDomainName"]),
];

/// Whether the attribute is listed as one that keeps its value through any update in place.
pub fn is_fixed_attribute(resource_type: &str, attribute: &str) -> bool {
    FIXED_ATTRIBUTES.iter().any(|(it, fixed)| *it == resource_type && fixed.contains(&attribute))
}
