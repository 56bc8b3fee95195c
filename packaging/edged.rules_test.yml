# promtool test rules packaging/edged.rules_test.yml
rule_files: [edged.rules.yml]
tests:
  - interval: 5m
    input_series:
      - {series: 'up{job="edged", instance="hub"}', values: "1 0 0 0 0"}
      - {series: 'up{job="other", instance="printer"}', values: "0 0 0 0 0"}
      - {series: 'edged_problem{instance="hub", kind="disk"}', values: "1 1 1 1 1"}
      - {series: 'edged_gateway_quiet{gateway="cam1"}', values: "0 1 1 1 1"}
      - {series: 'edged_gateway_quiet{gateway="cam2"}', values: "0 1 0 1 1"}
      - {series: 'edged_gateway_problems{gateway="cam1"}', values: "0 0 0 0 0"}
      - {series: 'edged_gateway_problems{gateway="cam2"}', values: "0 2 2 2 2"}
      - {series: 'edged_gateway_allowance_bytes{gateway="cam1"}', values: "100 100 100 100 100"}
      - {series: 'edged_gateway_allowance_spent_bytes{gateway="cam1"}', values: "10 30 50 70 90"}
      - {series: 'edged_peer_points{peer="hub2"}', values: "0 0 0 0 3"}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing", alertname!="EdgedProblem"}
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname, gateway) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="EdgedDown"}', value: 1}
          - {labels: '{alertname="EdgedProblem"}', value: 1}
          - {labels: '{alertname="EdgedGatewayQuiet", gateway="cam1"}', value: 1}
          - {labels: '{alertname="EdgedGatewayProblem", gateway="cam2"}', value: 1}
          - {labels: '{alertname="EdgedAllowanceLow", gateway="cam1"}', value: 1}
          - {labels: '{alertname="EdgedFalseReceipts"}', value: 1}
