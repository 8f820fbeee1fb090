# Model-labelled from the tool definitions of mcp-server-kubernetes 4.1.7. Every entry is a guess.
title: Kubernetes
packages: ["npm:mcp-server-kubernetes", flux159/mcp-server-kubernetes]
urls: []
hinted:  # by the server's own hints, which stand in where no list is given
  not_read_only: [kubectl_reconnect]
groups:
  - why: reads private logs, which quote the requests of outsiders
    does: [reads_untrusted, reads_private]
    tools: [kubectl_logs]
  - why: reads secrets and settings, and events that any workload can write
    does: [reads_untrusted, reads_private]
    tools: [kubectl_get, kubectl_describe]
  - why: deletes resources or evicts workloads
    does: [destroys]
    tools: [uninstall_helm_chart, node_management, cleanup]
  - why: deletes resources, which it can read from a local file that its errors quote
    does: [reads_files, destroys]
    tools: [kubectl_delete]
  - why: runs any command, with the cluster's data and network
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [exec_in_pod]
  - why: runs any kubectl command, which can also copy local files to and from the cluster
    does: [reads_untrusted, reads_private, reads_files, writes_files, sends, stores, destroys]
    tools: [kubectl_generic]
  - why: starts or changes workloads, which can run any image and reach the network, from local files too
    does: [reads_files, sends, stores, destroys]
    tools: [kubectl_apply, kubectl_create, kubectl_patch, install_helm_chart, upgrade_helm_chart]
  - why: can stop a running service
    does: [destroys]
    tools: [kubectl_scale]
  - why: restarts or rolls back a service, or reads its history
    does: [reads_private, destroys]
    tools: [kubectl_rollout]
  - why: lists the user's clusters, and can point later calls at another one
    does: [reads_private, destroys]
    tools: [kubectl_context]
  - why: opens a port through which others may reach a service in the cluster
    does: [sends]
    tools: [port_forward]
  - why: reads which kinds of resource the cluster has
    does: [reads_private]
    tools: [list_api_resources, explain_resource]
  - why: only checks, renews or closes a connection
    does: []
    tools: [ping, kubectl_reconnect, stop_port_forward]
