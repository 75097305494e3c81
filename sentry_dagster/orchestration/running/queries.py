"""What is asked of Dagster's GraphQL API. An answer with a `message` is an error."""

REPOSITORIES = """
query {
  answer: repositoriesOrError {
    ... on Error { message }
    ... on RepositoryConnection {
      nodes {
        name
        location { name }
        assetNodes {
          assetKey { path }
          dependencyKeys { path }
          groupName
          isMaterializable
          tags { key value }
          owners { ... on UserAssetOwner { email } ... on TeamAssetOwner { team } }
          assetChecksOrError { ... on AssetChecks { checks { name } } }
        }
      }
    }
  }
}"""

LAUNCH = """
mutation($parameters: ExecutionParams!) {
  answer: launchRun(executionParams: $parameters) {
    __typename
    ... on Error { message }
    ... on RunConfigValidationInvalid { errors { message } }
    ... on LaunchRunSuccess { run { runId } }
  }
}"""

STATUS = """
query($run: ID!) {
  answer: runOrError(runId: $run) {
    ... on Error { message }
    ... on Run { status }
  }
}"""

EVENTS = """
query($run: ID!, $cursor: String) {
  answer: logsForRun(runId: $run, afterCursor: $cursor, limit: 1000) {
    ... on Error { message }
    ... on EventConnection {
      cursor
      hasMore
      events {
        ... on AssetCheckEvaluationEvent {
          stepKey
          evaluation {
            assetKey { path }
            checkName
            success
            description
            metadataEntries { label ... on TextMetadataEntry { text } }
          }
        }
        ... on ExecutionStepFailureEvent {
          stepKey
          message
          error { message cause { message } }
          failureMetadata { metadataEntries { label } }
        }
        ... on RunFailureEvent { message error { message cause { message } } }
      }
    }
  }
}"""
