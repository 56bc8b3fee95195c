# Prometheus alert rules for edged. Scrape the fleet's owner, or a hub, under the job "edged":
# it speaks for the gateways that it hears from.
groups:
  - name: edged
    rules:
      - alert: EdgedDown
        expr: up{job="edged"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "edged on {{ $labels.instance }} does not answer, so nothing is known of its gateways"

      - alert: EdgedProblem
        expr: edged_problem > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a problem of the kind {{ $labels.kind }}; run edgectl status there"

      - alert: EdgedGatewayQuiet
        expr: edged_gateway_quiet == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.gateway }} has been silent for much longer than is usual for it"

      - alert: EdgedGatewayProblem
        expr: edged_gateway_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gateway }} reports a problem; run edgectl fleet health"

      - alert: EdgedAllowanceLow
        expr: edged_gateway_allowance_spent_bytes / edged_gateway_allowance_bytes > 0.8
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gateway }} has spent {{ $value | humanizePercentage }} of its allowance"

      - alert: EdgedFalseReceipts
        expr: edged_peer_points > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.peer }} has signed false receipts; run edgectl peer show {{ $labels.peer }}"
