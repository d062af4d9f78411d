# The scenarios and checks of the conformance suite that do not apply to bothy. Any other that
# fails or warns, and any of these that passes, fails the run.
server:
  # It serves tools alone: no resources, prompts, completions or log messages.
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe
  - sep-2164-resource-not-found
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  - completion-complete
  - logging-set-level
  - tools-call-with-logging
  - caching:sep-2549-prompts-list-caching-hints
  - caching:sep-2549-resources-list-caching-hints
  - caching:sep-2549-resources-templates-list-caching-hints

  # A result is the text that a command printed.
  - tools-call-image
  - tools-call-audio
  - tools-call-embedded-resource
  - tools-call-mixed-content

  # It asks the client for nothing. An answer from there would not prove that a person gave it.
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  - input-required-result-basic-elicitation
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  - input-required-result-request-state
  - input-required-result-multiple-input-requests
  - input-required-result-multi-round
  - input-required-result-missing-input-response
  - input-required-result-non-tool-request
  - input-required-result-result-type
  - input-required-result-tampered-state
  - input-required-result-capability-check
  - input-required-result-ignore-extra-params
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400

  # These need a session, which is optional, and bothy keeps none.
  - server-sse-polling:server-sse-polling-session
  - server-sse-multiple-streams:server-sse-multiple-streams-session

  # These need a tool with `$defs` or `x-mcp-header`, which a command's parameters cannot have.
  - json-schema-2020-12
  - http-custom-header-server-validation
