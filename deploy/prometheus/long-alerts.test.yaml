# Cases that span hours or days. promtool evaluates every rule at each interval, so theirs is long.
rule_files: [alerts.yaml]
evaluation_interval: 20m
tests:
  - interval: 4m
    input_series:
      - {series: 'skewline_open_queries{name="ill"}', values: '200x1200'}
      - {series: 'skewline_labels_received_total{name="ill"}', values: '9x1200'}
      - {series: 'skewline_open_queries{name="weekend"}', values: '200x1200'}
      - {series: 'skewline_labels_received_total{name="weekend"}', values: '0+1x240 240x960'}
    alert_rule_test:
      - alertname: SkewlineNobodyAnswering
        eval_time: 80h
        exp_alerts:
          - exp_labels: {severity: warning, name: ill}
            exp_annotations:
              summary: "Queries have waited three days with no label at all."
              description: "Ask the reviewers, and check what writes the labels topic."
  - interval: 4m
    input_series:
      - {series: 'skewline_model_created_timestamp_seconds{name="ill"}', values: '0x120'}
      - {series: 'skewline_labels_received_total{name="ill"}', values: '0+2x120'}
      - {series: 'skewline_model_created_timestamp_seconds{name="no-labels"}', values: '0x120'}
      - {series: 'skewline_labels_received_total{name="no-labels"}', values: '9x120'}
    alert_rule_test:
      - alertname: SkewlineModelStale
        eval_time: 8h
        exp_alerts:
          - exp_labels: {severity: warning, name: ill}
            exp_annotations:
              summary: "Labels arrive, but the serving model is over six hours old."
              description: "Look for a pin or rejections in `skewline models list`."
  - interval: 5m
    input_series:
      - {series: 'skewline_aggregate_evictions_total{name="ill", cause="capacity"}', values: '0x70 500x10'}
      - {series: 'skewline_aggregate_evictions_total{name="at-start", cause="capacity"}', values: '_x70 500x10'}
      - {series: 'skewline_aggregate_evictions_total{name="long-ago", cause="capacity"}', values: '500x80'}
      - {series: 'skewline_aggregate_evictions_total{name="idle-only", cause="idle"}', values: '0+9x80'}
      - {series: 'skewline_aggregate_evictions_total{name="idle-only", cause="capacity"}', values: '0x80'}
    alert_rule_test:
      - alertname: SkewlineAggregatesEvicted
        eval_time: 400m
        exp_alerts:
          - exp_labels: {severity: warning, name: ill}
            exp_annotations:
              summary: "The aggregates' table is full, so evicted entities look new when they return."
              description: "Raise max-aggregate-rows and the scorers' memory."
          - exp_labels: {severity: warning, name: at-start}
            exp_annotations:
              summary: "The aggregates' table is full, so evicted entities look new when they return."
              description: "Raise max-aggregate-rows and the scorers' memory."
