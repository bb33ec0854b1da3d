# Every alert says what to do in "action". "runbook" names a page of Torpor's manual.
groups:
  - name: torpor-cluster
    rules:
      - alert: TorporNodeUnreachable
        expr: up{job=~"torpor.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} does not answer scrapes.'
          action: >-
            The node is down, cut off, or waits for a quorum as it starts. Read its log and run "torpor node list".
            Start it again, or replace it.
          runbook: docs/runbook.md#a-lost-node

      - alert: TorporNoQuorum
        expr: max by (job) (torpor_raft_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'The cluster has no leader, so nothing changes, moves or fails over.'
          action: >-
            Start control nodes until more than half are up. If they are gone for good, run "torpor recover".
          runbook: docs/runbook.md#a-lost-quorum

      - alert: TorporQuorumAtRisk
        expr: |
          torpor_cluster_voters_up < torpor_raft_voters
          and torpor_cluster_voters_up <= floor(torpor_raft_voters / 2) + 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The loss of one more control node ends the quorum.'
          action: >-
            Find the missing one with "torpor node list". Start it again, or replace it.
          runbook: docs/runbook.md#a-lost-node

      - alert: TorporNodeCutOff
        expr: torpor_raft_has_leader == 0 and on (job) torpor_raft_is_leader == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} hears from no leader, though the cluster has one.'
          action: >-
            Check that the control nodes reach its --cluster port at its --advertise address.
          runbook: docs/security.md#the-cluster-port

      - alert: TorporNodeFenced
        expr: sum by (job, reason) (increase(torpor_node_fences_total{reason=~"silent|no-store"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'The leader has fenced a node ({{ $labels.reason }}), and its hosts go to others.'
          action: >-
            Find it with "torpor node list", and read its log. It enrolls again by itself once it reaches the leader and
            the store.
          runbook: docs/runbook.md#a-lost-node

      - alert: TorporNodeMissing
        expr: sum by (job) (torpor_cluster_nodes{state=~"joining|silent|fencing|fenced"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Nodes that take no part in the cluster: {{ $value | printf "%.0f" }}.'
          action: >-
            Find them with "torpor node list". Start each again, or remove it.
          runbook: docs/runbook.md#a-lost-node

      - alert: TorporLeaseLost
        expr: torpor_lease_held == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} has no lease, so none of its hosts runs.'
          action: >-
            It reaches neither the leader nor the store, or is fenced and cannot enroll again. Its log says which.
          runbook: docs/failover.md#leases

      - alert: TorporLeaseLapsed
        expr: increase(torpor_lease_lapses_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'The lease of {{ $labels.instance }} ran out, and its hosts were frozen meanwhile.'
          action: >-
            Look for a pause of the machine, or for a gap in its network.
          runbook: docs/failover.md#leases

      - alert: TorporLeaderFlapping
        expr: max by (job) (increase(torpor_raft_leader_changes_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: 'The leader has changed {{ $value | printf "%.0f" }} times in 15 minutes.'
          action: >-
            Check the control nodes for a slow disk, a lack of processor time, and a lossy network between them.

      - alert: TorporRaftDiskSlow
        expr: histogram_quantile(0.99, rate(torpor_raft_log_write_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Writes to the Raft log of {{ $labels.instance }} take up to {{ $value | humanizeDuration }}.'
          action: >-
            Give its data folder a faster or less busy disk. A leader whose write takes 2 s makes way for another.

      - alert: TorporSnapshotsFailing
        expr: increase(torpor_raft_snapshot_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot write a Raft snapshot, so its log keeps growing.'
          action: >-
            Free space in its data folder. Its log has the error.

      - alert: TorporVersionsMixed
        expr: count by (job) (count by (job, version) (torpor_build_info)) > 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: 'The nodes run {{ $value | printf "%.0f" }} versions of Torpor.'
          action: >-
            Finish the upgrade. "torpor node list" shows the version of each node.
          runbook: docs/runbook.md#an-upgrade

  - name: torpor-hosts
    rules:
      - alert: TorporRequestsRefused
        expr: |
          sum by (job, reason) (rate(torpor_edge_refusals_total{reason!~"fenced|stopped|deleting"}[5m]))
          / on (job) group_left sum by (job) (rate(torpor_edge_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanizePercentage }} of requests are refused ({{ $labels.reason }}).'
          action: >-
            The manual explains each reason. "torpor host list --state down" lists the hosts.
          runbook: docs/edge.md#answers

      - alert: TorporBadGateway
        expr: |
          sum by (job) (rate(torpor_edge_requests_total{code="502"}[5m]))
          / sum by (job) (rate(torpor_edge_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanizePercentage }} of requests end in 502.'
          action: >-
            Apps die in mid-request or send no valid response. The node's log names the hosts; then see "torpor logs
            HOST".
          runbook: docs/hosts.md#failures

      - alert: TorporHostsWithoutNode
        expr: max by (job) (torpor_cluster_hosts_down{reason="no-node"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Hosts whose region has no worker to run them: {{ $value | printf "%.0f" }}.'
          action: >-
            Start or join a worker in that region. "torpor node list" shows which it is.
          runbook: docs/runbook.md#a-lost-region

      - alert: TorporHostsDown
        expr: max by (job, reason) (torpor_cluster_hosts_down{reason=~"held-down|restart-budget|no-build"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'Hosts that stay down until you act ({{ $labels.reason }}): {{ $value | printf "%.0f" }}.'
          action: >-
            "torpor host list --problem any" lists them. Read "torpor host show HOST". Deploy a build that works, or run
            "torpor host retry" or "torpor host start".
          runbook: docs/hosts.md#states

      - alert: TorporHostsFailing
        expr: torpor_hosts_failed > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Hosts on {{ $labels.instance }} whose last wake failed: {{ $value | printf "%.0f" }}.'
          action: >-
            "torpor host list --problem any" lists them. Read "torpor logs HOST". "torpor host wake HOST" tries again.
          runbook: docs/hosts.md#failures

      - alert: TorporAppsCrashing
        expr: sum by (job, instance, reason) (increase(torpor_host_failures_total{reason=~"crashed|out-of-memory"}[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: 'Apps on {{ $labels.instance }} have died {{ $value | printf "%.0f" }} times in 15 minutes ({{ $labels.reason }}).'
          action: >-
            The node's log names the hosts; then see "torpor logs HOST". For out-of-memory, raise [limits] memory.
          runbook: docs/hosts.md#failures

      - alert: TorporHostsCrashing
        expr: torpor_hosts_troubled{problem="crashing"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'Hosts on {{ $labels.instance }} whose app starts, and then dies again and again: {{ $value | printf "%.0f" }}.'
          action: >-
            "torpor host list --problem crashing" lists them, and "torpor host show HOST" has the app's last output.
          runbook: docs/hosts.md#failures

      - alert: TorporStopUnproven
        expr: torpor_hosts_active{state="unproven"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'Hosts on {{ $labels.instance }} that cannot start, since their last stop is not proven: {{ $value | printf "%.0f" }}.'
          action: >-
            "torpor logs HOST" says whether a process will not die or its changes cannot be saved. The node keeps
            trying.
          runbook: docs/hosts.md#stop-evidence

      - alert: TorporWakesSlow
        expr: histogram_quantile(0.9, sum by (job, source, le) (rate(torpor_wake_duration_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'A tenth of the wakes ({{ $labels.source }}) take over {{ $value | humanizeDuration }}.'
          action: >-
            From the store: raise --max-sleeping-disk, so that fewer hosts are evicted. Otherwise the app starts slowly:
            let it hibernate, by removing "idle" or setting "hibernate".
          runbook: docs/hibernation.md#when-a-host-hibernates

      - alert: TorporNodeFull
        expr: torpor_wakes_waiting > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Wakes wait on {{ $labels.instance }}, which has no idle host to put to sleep.'
          action: >-
            Add a worker and move hosts to it, or raise --max-awake or --max-memory.
          runbook: docs/operations.md#capacity

      - alert: TorporHibernationCrowded
        expr: |
          torpor_hosts_hibernated_memory_bytes / torpor_hosts_memory_limit_bytes > 0.5
          and increase(torpor_hosts_displaced_total[30m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: 'Hibernated hosts keep {{ $value | humanizePercentage }} of the memory on {{ $labels.instance }}, and hosts are stopped to make room.'
          action: >-
            Add swap, or more of it. Hibernated hosts then give their memory up, and need no cold start.
          runbook: docs/hibernation.md#swap

  - name: torpor-limits
    rules:
      - alert: TorporHostsHitLimits
        expr: sum by (job, instance, reason) (increase(torpor_host_failures_total{reason=~"out-of-memory|disk-full"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'A host on {{ $labels.instance }} was stopped at a limit ({{ $labels.reason }}).'
          action: >-
            "torpor host list --problem any" lists the hosts, and "torpor logs HOST" says whose limit it was. Raise that
            of the host with "torpor host set", that of the app in [limits], or give the node more.
          runbook: docs/isolation.md#limits

      - alert: TorporConnectionsNearLimit
        expr: (torpor_edge_connections - torpor_edge_connections_unused) / torpor_edge_connections_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the connections that {{ $labels.instance }} allows are in use.'
          action: >-
            Add an edge, or raise LimitNOFILE and --max-connections. At the limit, new clients get 503.
          runbook: docs/limits.md#connections-and-descriptors

      - alert: TorporOutboundRefused
        expr: rate(torpor_outbound_refusals_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Outbound connections of hosts on {{ $labels.instance }} are being refused.'
          action: >-
            The log of each such host says so. If its app does not leak connections, raise --max-outbound-per-host or
            --max-outbound.
          runbook: docs/limits.md#limits-with-a-flag

  - name: torpor-data
    rules:
      - alert: TorporDataNotSaved
        expr: torpor_replication_unhealthy_hosts > 0 or torpor_replication_lag_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Changes on {{ $labels.instance }} are not reaching the store.'
          action: >-
            Check the store first. If it is well, "torpor host show HOST" names the file that cannot be saved. Keep the
            node's disk until this ends.
          runbook: docs/durability.md#what-can-be-lost

      - alert: TorporStoreFailing
        expr: |
          sum by (job, instance) (rate(torpor_store_calls_total{result="error"}[5m]))
          / sum by (job, instance) (rate(torpor_store_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls from {{ $labels.instance }} to the store fail.'
          action: >-
            The node's log has the error. Check its keys, its network and the space in the store.
          runbook: docs/runbook.md#a-lost-region

      - alert: TorporGateSlow
        expr: histogram_quantile(0.9, rate(torpor_gate_wait_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'On {{ $labels.instance }}, a tenth of the answers to writes wait over {{ $value | humanizeDuration }} for the store.'
          action: >-
            If store calls take as long, use a nearer store. Otherwise "torpor host show HOST" names files that make
            answers slow. durability = "async" suits an app that may lose its last writes.
          runbook: docs/durability.md#slow-answers

      - alert: TorporDiskLow
        expr: torpor_disk_free_bytes < 2^30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left.'
          action: >-
            Evicting sleepers has not made room. Grow the disk, or move hosts away with "torpor host move".
          runbook: docs/runbook.md#a-drain

      - alert: TorporDataUnclaimed
        expr: torpor_disk_unclaimed_hosts > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} has set aside the data of {{ $value }} hosts that the cluster does not know.'
          action: >-
            Look in the folder "aside" of the node before the data is erased. "torpor host adopt" brings a host back from the store.
          runbook: docs/runbook.md#data-that-no-claim-names

      - alert: TorporCompactionFailing
        expr: increase(torpor_compaction_failures_total[1h]) > 2
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot compact the history of a host, so its restores get slower.'
          action: >-
            The node's log names the host. Run "torpor verify" to see that the store can restore it.

      - alert: TorporStandbysUnusable
        expr: max by (job) (torpor_cluster_standbys{state="unusable"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: 'Hosts whose standby is on a node that cannot take them: {{ $value | printf "%.0f" }}.'
          action: >-
            Their region has no other worker for it. Find the node with "torpor node list", and start or replace it.
          runbook: docs/failover.md#standbys

      - alert: TorporStandbysFailing
        expr: sum by (job, instance, result) (increase(torpor_standby_updates_total{result!="ok"}[10m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot keep a standby up to date ({{ $labels.result }}), so a failover would fetch more.'
          action: >-
            The node's log names the host. With no-room, grow the disk. Otherwise check the store, and run "torpor
            verify".
          runbook: docs/failover.md#standbys

      - alert: TorporUsageFailing
        expr: sum by (job, instance, step) (increase(torpor_usage_failures_total[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} keeps failing to {{ $labels.step }} usage.'
          action: >-
            The node's log has the error. Check the store of the first region. A crash loses the counts that are not
            sent, so bill with --strict.
          runbook: docs/usage.md#what-can-be-lost

  - name: torpor-https
    rules:
      - alert: TorporCertificateExpiring
        expr: torpor_certificate_earliest_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: 'A certificate on {{ $labels.instance }} expires in {{ $value | humanizeDuration }}.'
          action: >-
            If it is your own, replace its files; they are reloaded. If it was ordered, `torpor cert failures` says why
            its renewal fails.
          runbook: docs/https.md

      - alert: TorporCertificateOrdersFailing
        expr: sum by (job) (increase(torpor_certificate_orders_total{result="error"}[1h])) > 2
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} orders of certificates have failed in an hour.'
          action: >-
            `torpor cert failures` names the host and the authority's reason. Check that the name resolves to an edge, and that
            port 80 or 443 is open. Then run `torpor cert retry`.
          runbook: docs/https.md#when-an-order-fails

  - name: torpor-work
    rules:
      - alert: TorporRolloutFailed
        expr: sum by (job) (increase(torpor_rollouts_total{result="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'A rollout has failed.'
          action: >-
            Find the app with "torpor app list". "torpor rollout status APP" names the host and the reason.
          runbook: docs/rollouts.md#when-a-build-fails

      - alert: TorporRolloutNeedsOperator
        expr: max by (job) (torpor_cluster_rollouts_halted + torpor_cluster_hosts_build_failed) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: 'A failure has halted a rollout, or left hosts behind, for over an hour.'
          action: >-
            Find the app with "torpor app list". "torpor rollout status APP" says who is affected and what to do.
          runbook: docs/rollouts.md#what-to-do

      - alert: TorporBuildFetchesFailing
        expr: increase(torpor_build_fetches_total{result="error"}[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot fetch a build, so hosts that need it cannot start there.'
          action: >-
            Check the store and the free disk. If a failed wake tells of a damaged pack or a missing build, deploy the
            same folder again.
          runbook: docs/builds.md#what-a-deploy-costs

      - alert: TorporSchedulesFailing
        expr: sum by (job, kind) (increase(torpor_schedule_failures_total[1h])) > 5
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} scheduled calls ({{ $labels.kind }}) have failed in an hour.'
          action: >-
            The log of each host has its failures. "torpor logs --app APP" shows those of a whole app.
          runbook: docs/operations.md#schedules

      - alert: TorporWorkStuck
        expr: max by (job, kind) (torpor_cluster_work_age_seconds) > 1800
        labels: {severity: warning}
        annotations:
          summary: 'The oldest {{ $labels.kind }} has been unfinished for {{ $value | humanizeDuration }}.'
          action: >-
            See "torpor op list", and the failing step in the leader's log. It usually waits for a node or a store that
            is down.
          runbook: docs/operations.md

      - alert: TorporActorPanicked
        expr: increase(torpor_actor_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'An actor ({{ $labels.kind }}) on {{ $labels.instance }} has panicked and was restarted.'
          action: >-
            This is a bug in Torpor. Report it, with the stack from the node's log.

      - alert: TorporMailboxesFilling
        expr: torpor_actor_mailbox_messages > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} messages wait for actors ({{ $labels.kind }}) on {{ $labels.instance }}.'
          action: >-
            Check the machine for a lack of processor time and for a disk that hangs. If it has neither, restart the
            node and report it.
