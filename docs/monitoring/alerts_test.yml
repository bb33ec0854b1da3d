# promtool test rules alerts_test.yml
#
# Each case but the last three has one alert quiet at first, and then firing alone.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="torpor",instance="n1"}', values: 1 0x60}
    promql_expr_test:
      - &quiet
        expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 1m
        exp_samples: []
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TorporNodeUnreachable"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_raft_has_leader{job="torpor",instance="n1"}', values: 1 0x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="TorporNoQuorum"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_cluster_voters_up{job="torpor",instance="n1"}', values: 3 2x60}
      - {series: 'torpor_raft_voters{job="torpor",instance="n1"}', values: 3x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporQuorumAtRisk"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_raft_has_leader{job="torpor",instance="n1"}', values: 1 0x60}
      - {series: 'torpor_raft_is_leader{job="torpor",instance="n2"}', values: 1x60}
      - {series: 'torpor_raft_has_leader{job="torpor",instance="n2"}', values: 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TorporNodeCutOff"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_node_fences_total{job="torpor",instance="n1",reason="silent"}', values: 0x5 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporNodeFenced"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_cluster_nodes{job="torpor",instance="n1",state="fenced"}', values: 0 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 17m, exp_samples: [{labels: '{alertname="TorporNodeMissing"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_lease_held{job="torpor",instance="n1"}', values: 1 0x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="TorporLeaseLost"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_lease_lapses_total{job="torpor",instance="n1"}', values: 0x5 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporLeaseLapsed"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_raft_leader_changes_total{job="torpor",instance="n1"}', values: 0+1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="TorporLeaderFlapping"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_raft_log_write_duration_seconds_bucket{job="torpor",instance="n1",le="0.256"}', values: 0x60}
      - {series: 'torpor_raft_log_write_duration_seconds_bucket{job="torpor",instance="n1",le="0.512"}', values: 0+60x60}
      - {series: 'torpor_raft_log_write_duration_seconds_bucket{job="torpor",instance="n1",le="+Inf"}', values: 0+60x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="TorporRaftDiskSlow"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_raft_snapshot_failures_total{job="torpor",instance="n1"}', values: 0x5 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporSnapshotsFailing"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_build_info{job="torpor",instance="n1",version="1"}', values: 1x70}
      - {series: 'torpor_build_info{job="torpor",instance="n2",version="2"}', values: 1x70}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 62m, exp_samples: [{labels: '{alertname="TorporVersionsMixed"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_edge_refusals_total{job="torpor",instance="n1",reason="wake-failed"}', values: 0+10x60}
      - {series: 'torpor_edge_requests_total{job="torpor",instance="n1",code="503"}', values: 0+10x60}
      - {series: 'torpor_edge_requests_total{job="torpor",instance="n1",code="200"}', values: 0+90x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="TorporRequestsRefused"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_edge_requests_total{job="torpor",instance="n1",code="502"}', values: 0+10x60}
      - {series: 'torpor_edge_requests_total{job="torpor",instance="n1",code="200"}', values: 0+90x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="TorporBadGateway"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_cluster_hosts_down{job="torpor",instance="n1",reason="no-node"}', values: 0 3x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TorporHostsWithoutNode"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_cluster_hosts_down{job="torpor",instance="n1",reason="held-down"}', values: 0 3x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporHostsDown"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_hosts_failed{job="torpor",instance="n1"}', values: 0 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="TorporHostsFailing"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_host_failures_total{job="torpor",instance="n1",reason="crashed"}', values: 0+1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="TorporAppsCrashing"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_hosts_troubled{job="torpor",instance="n1",problem="crashing"}', values: 0 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TorporHostsCrashing"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_hosts_active{job="torpor",instance="n1",state="unproven"}', values: 0 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporStopUnproven"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_wake_duration_seconds_bucket{job="torpor",instance="n1",le="8.192",source="local"}', values: 0x60}
      - {series: 'torpor_wake_duration_seconds_bucket{job="torpor",instance="n1",le="16.384",source="local"}', values: 0+60x60}
      - {series: 'torpor_wake_duration_seconds_bucket{job="torpor",instance="n1",le="+Inf",source="local"}', values: 0+60x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="TorporWakesSlow"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_wakes_waiting{job="torpor",instance="n1"}', values: 0 4x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporNodeFull"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_replication_unhealthy_hosts{job="torpor",instance="n1"}', values: 0x60}
      - {series: 'torpor_replication_lag_seconds{job="torpor",instance="n1"}', values: 0+60x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TorporDataNotSaved"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_store_calls_total{job="torpor",instance="n1",op="put",result="error"}', values: 0+10x60}
      - {series: 'torpor_store_calls_total{job="torpor",instance="n1",op="put",result="ok"}', values: 0+90x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="TorporStoreFailing"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_gate_wait_duration_seconds_bucket{job="torpor",instance="n1",le="1.024"}', values: 0x60}
      - {series: 'torpor_gate_wait_duration_seconds_bucket{job="torpor",instance="n1",le="2.048"}', values: 0+60x60}
      - {series: 'torpor_gate_wait_duration_seconds_bucket{job="torpor",instance="n1",le="+Inf"}', values: 0+60x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="TorporGateSlow"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_disk_free_bytes{job="torpor",instance="n1"}', values: 2e9 5e8x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="TorporDiskLow"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_disk_unclaimed_hosts{job="torpor",instance="n1"}', values: 0 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporDataUnclaimed"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_compaction_failures_total{job="torpor",instance="n1"}', values: 0+1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="TorporCompactionFailing"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_certificate_earliest_expiry_timestamp_seconds{job="torpor",instance="n1"}', values: 605100x70}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 68m, exp_samples: [{labels: '{alertname="TorporCertificateExpiring"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_certificate_orders_total{job="torpor",instance="n1",result="error"}', values: 0+1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="TorporCertificateOrdersFailing"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_rollouts_total{job="torpor",instance="n1",result="failed"}', values: 0x5 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporRolloutFailed"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_cluster_work_age_seconds{job="torpor",instance="n1",kind="duty"}', values: 0+60x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 32m, exp_samples: [{labels: '{alertname="TorporWorkStuck"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_actor_restarts_total{job="torpor",instance="n1",kind="host"}', values: 0x5 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporActorPanicked"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_actor_mailbox_messages{job="torpor",instance="n1",kind="host"}', values: 0 5000x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporMailboxesFilling"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_hosts_hibernated_memory_bytes{job="torpor",instance="n1"}', values: 600x60}
      - {series: 'torpor_hosts_memory_limit_bytes{job="torpor",instance="n1"}', values: 1000x60}
      - {series: 'torpor_hosts_displaced_total{job="torpor",instance="n1"}', values: 0+1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 35m, exp_samples: [{labels: '{alertname="TorporHibernationCrowded"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_host_failures_total{job="torpor",instance="n1",reason="disk-full"}', values: 0x5 1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporHostsHitLimits"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_edge_connections{job="torpor",instance="n1"}', values: 0 95x60}
      - {series: 'torpor_edge_connections_unused{job="torpor",instance="n1"}', values: 0 5x60}
      - {series: 'torpor_edge_connections_limit{job="torpor",instance="n1"}', values: 100x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TorporConnectionsNearLimit"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_outbound_refusals_total{job="torpor",instance="n1"}', values: 0+3x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 13m, exp_samples: [{labels: '{alertname="TorporOutboundRefused"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_cluster_standbys{job="torpor",instance="n1",state="unusable"}', values: 0 2x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 32m, exp_samples: [{labels: '{alertname="TorporStandbysUnusable"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_standby_updates_total{job="torpor",instance="n1",result="no-room"}', values: 0+1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="TorporStandbysFailing"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_usage_failures_total{job="torpor",instance="n1",step="send"}', values: 0+1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 33m, exp_samples: [{labels: '{alertname="TorporUsageFailing"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_cluster_rollouts_halted{job="torpor",instance="n1"}', values: 0 1x90}
      - {series: 'torpor_cluster_hosts_build_failed{job="torpor",instance="n1"}', values: 0x90}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 62m, exp_samples: [{labels: '{alertname="TorporRolloutNeedsOperator"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_build_fetches_total{job="torpor",instance="n1",result="error"}', values: 0+1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TorporBuildFetchesFailing"}', value: 1}]}

  - interval: 1m
    input_series:
      - {series: 'torpor_schedule_failures_total{job="torpor",instance="n1",kind="run"}', values: 0+1x60}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="TorporSchedulesFailing"}', value: 1}]}

  # What an operator has asked for is no cause for alarm.
  - interval: 1m
    input_series:
      - {series: 'torpor_node_fences_total{job="torpor",instance="n1",reason="shut-down"}', values: 0+1x60}
      - {series: 'torpor_node_fences_total{job="torpor",instance="n1",reason="operator"}', values: 0+1x60}
      - {series: 'torpor_cluster_nodes{job="torpor",instance="n1",state="drained"}', values: 1x60}
      - {series: 'torpor_cluster_hosts_down{job="torpor",instance="n1",reason="stopped"}', values: 9x60}
      - {series: 'torpor_edge_refusals_total{job="torpor",instance="n1",reason="fenced"}', values: 0+10x60}
      - {series: 'torpor_edge_requests_total{job="torpor",instance="n1",code="503"}', values: 0+10x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  # Nor is a cluster of one, or one of five that has lost a voter.
  - interval: 1m
    input_series:
      - {series: 'torpor_cluster_voters_up{job="torpor",instance="n1"}', values: 1x60}
      - {series: 'torpor_raft_voters{job="torpor",instance="n1"}', values: 1x60}
      - {series: 'torpor_cluster_voters_up{job="torpor",instance="n2"}', values: 4x60}
      - {series: 'torpor_raft_voters{job="torpor",instance="n2"}', values: 5x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  # Nor are hibernated hosts on a node with room, unused connections at the limit, or failures that a retry has mended.
  - interval: 1m
    input_series:
      - {series: 'torpor_hosts_hibernated_memory_bytes{job="torpor",instance="n1"}', values: 900x60}
      - {series: 'torpor_hosts_memory_limit_bytes{job="torpor",instance="n1"}', values: 1000x60}
      - {series: 'torpor_hosts_displaced_total{job="torpor",instance="n1"}', values: 7x60}
      - {series: 'torpor_edge_connections{job="torpor",instance="n1"}', values: 100x60}
      - {series: 'torpor_edge_connections_unused{job="torpor",instance="n1"}', values: 90x60}
      - {series: 'torpor_edge_connections_limit{job="torpor",instance="n1"}', values: 100x60}
      - {series: 'torpor_standby_updates_total{job="torpor",instance="n1",result="ok"}', values: 0+4x60}
      - {series: 'torpor_standby_updates_total{job="torpor",instance="n1",result="error"}', values: 0x20 2x40}
      - {series: 'torpor_usage_failures_total{job="torpor",instance="n1",step="send"}', values: 0x20 2x40}
      - {series: 'torpor_outbound_refusals_total{job="torpor",instance="n1"}', values: 0x20 9x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 33m, exp_samples: []}
      - {expr: *firing, eval_time: 55m, exp_samples: []}
