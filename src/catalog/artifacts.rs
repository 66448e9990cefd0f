//! The properties that may hold a local path, which packaging replaces with a location in S3.

use super::{NESTED_STACK, SAM_APPLICATION, SAM_FUNCTION, STACK_SET};

/// How the location of an upload is written.
#[derive(Debug, Clone, Copy)]
pub enum Form {
    Uri,
    Url,
    /// A map with these two keys.
    Pair(&'static str, &'static str),
}

/// What is uploaded for a local path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Content {
    /// A file as it is, or a folder zipped.
    File,
    /// Always a zip.
    Zip,
    /// A zip for Lambda, which may need a build.
    Code,
    Template,
    Include,
}

const PAIR: Form = Form::Pair("Bucket", "Key");
const S3_PAIR: Form = Form::Pair("S3Bucket", "S3Key");

/// What `aws cloudformation package` and `sam package` upload: type, property, content and form.
/// A `*` in a property's path stands for every key.
pub const PROPERTIES: [(&str, &str, Content, Form); 29] = {
    use Content::{Code, File, Template, Zip};
    use Form::{Uri, Url};
    [
        (NESTED_STACK, "TemplateURL", Template, Url),
        (SAM_APPLICATION, "Location", Template, Url),
        (SAM_FUNCTION, "CodeUri", Code, Uri),
        ("AWS::Serverless::WebFunction", "CodeUri", Code, Uri),
        ("AWS::Serverless::LayerVersion", "ContentUri", Code, Uri),
        ("AWS::Serverless::Api", "DefinitionUri", File, Uri),
        ("AWS::Serverless::HttpApi", "DefinitionUri", File, Uri),
        ("AWS::Serverless::GraphQLApi", "SchemaUri", File, Uri),
        ("AWS::Serverless::GraphQLApi", "Functions.*.CodeUri", File, Uri),
        ("AWS::Serverless::GraphQLApi", "Resolvers.*.*.CodeUri", File, Uri),
        ("AWS::Serverless::StateMachine", "DefinitionUri", File, PAIR),
        ("AWS::Lambda::Function", "Code", Code, S3_PAIR),
        ("AWS::Lambda::LayerVersion", "Content", Code, S3_PAIR),
        ("AWS::StepFunctions::StateMachine", "DefinitionS3Location", File, PAIR),
        ("AWS::ApiGateway::RestApi", "BodyS3Location", File, PAIR),
        ("AWS::ApiGatewayV2::Api", "BodyS3Location", File, PAIR),
        (STACK_SET, "TemplateURL", File, Url),
        ("AWS::CloudFormation::ModuleVersion", "ModulePackage", File, Uri),
        ("AWS::CloudFormation::ResourceVersion", "SchemaHandlerPackage", File, Uri),
        ("AWS::AppSync::GraphQLSchema", "DefinitionS3Location", File, Uri),
        ("AWS::AppSync::Resolver", "CodeS3Location", File, Uri),
        ("AWS::AppSync::Resolver", "RequestMappingTemplateS3Location", File, Uri),
        ("AWS::AppSync::Resolver", "ResponseMappingTemplateS3Location", File, Uri),
        ("AWS::AppSync::FunctionConfiguration", "CodeS3Location", File, Uri),
        ("AWS::AppSync::FunctionConfiguration", "RequestMappingTemplateS3Location", File, Uri),
        ("AWS::AppSync::FunctionConfiguration", "ResponseMappingTemplateS3Location", File, Uri),
        ("AWS::ElasticBeanstalk::ApplicationVersion", "SourceBundle", File, S3_PAIR),
        ("AWS::Glue::Job", "Command.ScriptLocation", File, Uri),
        ("AWS::CodeCommit::Repository", "Code.S3", Zip, PAIR),
    ]
};
