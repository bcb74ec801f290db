AllCops:
  NewCops: enable
  SuggestExtensions: false
  TargetRubyVersion: 3.1
  Include: ["tests/rails-shop/**/*.rb"]

Layout/LineLength:
  Max: 100

# The transcripts' `show label, rows.map { ... }` means what it seems to.
Lint/AmbiguousBlockAssociation:
  Enabled: false

Metrics:
  Enabled: false

Naming/BlockForwarding:
  EnforcedStyle: explicit

Style:
  Enabled: false
