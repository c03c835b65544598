# Rendered from manifests/chart by `make generate`. Do not edit.
apiVersion: v1
kind: ConfigMap
metadata:
  name: swaplens-dashboard-cluster
  namespace: swaplens
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
    grafana_dashboard: '1'
data:
  swaplens-cluster.json: |
    {"schemaVersion":42,"templating":{"list":[{"type":"datasource","name":"datasource","label":"Data source","skipUrlSync":false,"query":"prometheus","current":{"text":"default","value":"default","selected":true},"multi":false,"allowCustomValue":true,"includeAll":false},{"type":"query","name":"cluster","label":"Cluster","skipUrlSync":false,"query":"label_values(swaplens_build_info, cluster)","datasource":{"type":"prometheus","uid":"${datasource}"},"multi":false,"allowCustomValue":true,"refresh":2,"sort":1,"includeAll":false}]},"annotations":{},"uid":"swaplens-cluster","title":"swaplens / Cluster","description":"Who is worst now, kills by cause, and swap across nodes.","tags":["swaplens"],"timezone":"browser","editable":true,"graphTooltip":1,"time":{"from":"now-1h","to":"now"},"fiscalYearStartMonth":0,"refresh":"30s","panels":[{"type":"row","collapsed":false,"id":1,"panels":[],"title":"Now","gridPos":{"h":1,"w":24,"x":0,"y":0}},{"type":"stat","id":2,"targets":[{"expr":"sum(boundary:swaplens_oom_kills:increase1h{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":true,"range":false,"refId":"A"}],"title":"OOM kills, last hour","description":"Decisions of the kernel, however many processes each took.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":4,"w":4,"x":0,"y":1},"repeatDirection":"h","options":{"graphMode":"none","colorMode":"value","justifyMode":"auto","textMode":"auto","wideLayout":true,"showPercentChange":false,"reduceOptions":{"calcs":["lastNotNull"]},"percentChangeColorMode":"standard","orientation":"auto"},"fieldConfig":{"defaults":{"unit":"none","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1,"color":"red"}]}},"overrides":[]}},{"type":"stat","id":3,"targets":[{"expr":"sum(cluster:swaplens_thrash_bytes_per_second:sum{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":true,"range":false,"refId":"A"}],"title":"Reading back from swap","description":"Swap-in on all nodes. Spilling cold pages is harmless; reading them back is not.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":4,"w":4,"x":4,"y":1},"repeatDirection":"h","options":{"graphMode":"none","colorMode":"value","justifyMode":"auto","textMode":"auto","wideLayout":true,"showPercentChange":false,"reduceOptions":{"calcs":["lastNotNull"]},"percentChangeColorMode":"standard","orientation":"auto"},"fieldConfig":{"defaults":{"unit":"binBps","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1048576,"color":"orange"}]}},"overrides":[]}},{"type":"stat","id":4,"targets":[{"expr":"(sum(cluster:swaplens_swap_total_bytes:sum{cluster=\"$cluster\"}) - sum(cluster:swaplens_swap_free_bytes:sum{cluster=\"$cluster\"})) / (sum(cluster:swaplens_swap_total_bytes:sum{cluster=\"$cluster\"}) > 0)","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":true,"range":false,"refId":"A"}],"title":"Swap in use","description":"Of all the nodes' swap.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":4,"w":4,"x":8,"y":1},"repeatDirection":"h","options":{"graphMode":"none","colorMode":"value","justifyMode":"auto","textMode":"auto","wideLayout":true,"showPercentChange":false,"reduceOptions":{"calcs":["lastNotNull"]},"percentChangeColorMode":"standard","orientation":"auto"},"fieldConfig":{"defaults":{"unit":"percentunit","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.8,"color":"orange"}]}},"overrides":[]}},{"type":"stat","id":5,"targets":[{"expr":"sum(cluster:swaplens_agents:count{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":true,"range":false,"refId":"A"}],"title":"Agents","description":"Nodes whose agent answers.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":4,"w":4,"x":12,"y":1},"repeatDirection":"h","options":{"graphMode":"none","colorMode":"value","justifyMode":"auto","textMode":"auto","wideLayout":true,"showPercentChange":false,"reduceOptions":{"calcs":["lastNotNull"]},"percentChangeColorMode":"standard","orientation":"auto"},"fieldConfig":{"defaults":{"unit":"none","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]}},"overrides":[]}},{"type":"stat","id":6,"targets":[{"expr":"sum(cluster:swaplens_agents_impaired:count{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":true,"range":false,"refId":"A"}],"title":"Agents impaired","description":"Nodes whose agent is down or cannot read a source.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":4,"w":4,"x":16,"y":1},"repeatDirection":"h","options":{"graphMode":"none","colorMode":"value","justifyMode":"auto","textMode":"auto","wideLayout":true,"showPercentChange":false,"reduceOptions":{"calcs":["lastNotNull"]},"percentChangeColorMode":"standard","orientation":"auto"},"fieldConfig":{"defaults":{"unit":"none","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1,"color":"orange"}]}},"overrides":[]}},{"type":"stat","id":7,"targets":[{"expr":"sum(cluster:swaplens_swap_entitled_bytes:sum{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":true,"range":false,"refId":"A"}],"title":"Swap entitlements","description":"The sum of the running containers' entitlements. At 0, no pod may swap.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":4,"w":4,"x":20,"y":1},"repeatDirection":"h","options":{"graphMode":"none","colorMode":"value","justifyMode":"auto","textMode":"auto","wideLayout":true,"showPercentChange":false,"reduceOptions":{"calcs":["lastNotNull"]},"percentChangeColorMode":"standard","orientation":"auto"},"fieldConfig":{"defaults":{"unit":"bytes","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]}},"overrides":[]}},{"type":"row","collapsed":false,"id":8,"panels":[],"title":"Worst containers","gridPos":{"h":1,"w":24,"x":0,"y":5}},{"type":"table","id":9,"targets":[{"expr":"topk(20, max by (namespace, workload, pod, container, node) (container:swaplens_thrash_bytes_per_second:top20{cluster=\"$cluster\"}))","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"Thrashing","description":"The containers that read the most back from swap. These are being slowed now.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":12,"x":0,"y":6},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["namespace","workload","pod","container","node","Value"]}}},{"id":"organize","options":{"indexByName":{"namespace":0,"workload":1,"pod":2,"container":3,"node":4,"Value":5},"renameByName":{"Value":"swap-in"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"swap-in","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1048576,"color":"orange"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"swap-in"},"properties":[{"id":"unit","value":"binBps"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]},{"matcher":{"id":"byName","options":"workload"},"properties":[{"id":"links","value":[{"title":"Open this workload","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=${__data.fields.workload}&var-pod=All"}]}]},{"matcher":{"id":"byName","options":"pod"},"properties":[{"id":"links","value":[{"title":"Open this pod","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=All&var-pod=${__data.fields.pod}"}]}]},{"matcher":{"id":"byName","options":"node"},"properties":[{"id":"links","value":[{"title":"Open this node","url":"/d/swaplens-node?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-node=${__data.fields.node}"}]}]}]}},{"type":"table","id":10,"targets":[{"expr":"topk(20, max by (namespace, workload, pod, container, node) (container:swaplens_file_refault_bytes_per_second:top20{cluster=\"$cluster\"}))","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"File thrashing","description":"The containers that read the most files again, such as weights that do not fit.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":12,"x":12,"y":6},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["namespace","workload","pod","container","node","Value"]}}},{"id":"organize","options":{"indexByName":{"namespace":0,"workload":1,"pod":2,"container":3,"node":4,"Value":5},"renameByName":{"Value":"read again"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"read again","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1048576,"color":"orange"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"read again"},"properties":[{"id":"unit","value":"binBps"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]},{"matcher":{"id":"byName","options":"workload"},"properties":[{"id":"links","value":[{"title":"Open this workload","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=${__data.fields.workload}&var-pod=All"}]}]},{"matcher":{"id":"byName","options":"pod"},"properties":[{"id":"links","value":[{"title":"Open this pod","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=All&var-pod=${__data.fields.pod}"}]}]},{"matcher":{"id":"byName","options":"node"},"properties":[{"id":"links","value":[{"title":"Open this node","url":"/d/swaplens-node?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-node=${__data.fields.node}"}]}]}]}},{"type":"table","id":11,"targets":[{"expr":"topk(20, max by (namespace, workload, pod, container, node) (container:swaplens_memory_stall_ratio:top20{cluster=\"$cluster\"}))","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"Waiting for memory","description":"The share of time in which a task waited for swap, reclaim or dropped cache. Needs PSI.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":12,"x":0,"y":15},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["namespace","workload","pod","container","node","Value"]}}},{"id":"organize","options":{"indexByName":{"namespace":0,"workload":1,"pod":2,"container":3,"node":4,"Value":5},"renameByName":{"Value":"stall"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"stall","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.05,"color":"orange"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"stall"},"properties":[{"id":"unit","value":"percentunit"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]},{"matcher":{"id":"byName","options":"workload"},"properties":[{"id":"links","value":[{"title":"Open this workload","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=${__data.fields.workload}&var-pod=All"}]}]},{"matcher":{"id":"byName","options":"pod"},"properties":[{"id":"links","value":[{"title":"Open this pod","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=All&var-pod=${__data.fields.pod}"}]}]},{"matcher":{"id":"byName","options":"node"},"properties":[{"id":"links","value":[{"title":"Open this node","url":"/d/swaplens-node?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-node=${__data.fields.node}"}]}]}]}},{"type":"table","id":12,"targets":[{"expr":"topk(20, max by (namespace, workload, pod, container, node) (container:swaplens_io_stall_ratio:top20{cluster=\"$cluster\"}))","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"Waiting for I/O","description":"The share of time in which a task waited for a disk. A model load does so too. Needs PSI.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":12,"x":12,"y":15},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["namespace","workload","pod","container","node","Value"]}}},{"id":"organize","options":{"indexByName":{"namespace":0,"workload":1,"pod":2,"container":3,"node":4,"Value":5},"renameByName":{"Value":"stall"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"stall","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.05,"color":"orange"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"stall"},"properties":[{"id":"unit","value":"percentunit"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]},{"matcher":{"id":"byName","options":"workload"},"properties":[{"id":"links","value":[{"title":"Open this workload","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=${__data.fields.workload}&var-pod=All"}]}]},{"matcher":{"id":"byName","options":"pod"},"properties":[{"id":"links","value":[{"title":"Open this pod","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=All&var-pod=${__data.fields.pod}"}]}]},{"matcher":{"id":"byName","options":"node"},"properties":[{"id":"links","value":[{"title":"Open this node","url":"/d/swaplens-node?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-node=${__data.fields.node}"}]}]}]}},{"type":"table","id":13,"targets":[{"expr":"topk(20, max by (namespace, workload, pod, container, node) (container:swaplens_swap_entitlement_used_ratio:top20{cluster=\"$cluster\"}))","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"Swap entitlement used","description":"Headroom that is gone. It does not come back by itself, and need not hurt.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":12,"x":0,"y":24},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["namespace","workload","pod","container","node","Value"]}}},{"id":"organize","options":{"indexByName":{"namespace":0,"workload":1,"pod":2,"container":3,"node":4,"Value":5},"renameByName":{"Value":"used"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"used","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.5,"color":"orange"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"used"},"properties":[{"id":"unit","value":"percentunit"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]},{"matcher":{"id":"byName","options":"workload"},"properties":[{"id":"links","value":[{"title":"Open this workload","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=${__data.fields.workload}&var-pod=All"}]}]},{"matcher":{"id":"byName","options":"pod"},"properties":[{"id":"links","value":[{"title":"Open this pod","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=All&var-pod=${__data.fields.pod}"}]}]},{"matcher":{"id":"byName","options":"node"},"properties":[{"id":"links","value":[{"title":"Open this node","url":"/d/swaplens-node?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-node=${__data.fields.node}"}]}]}]}},{"type":"table","id":14,"targets":[{"expr":"topk(20, max by (namespace, workload, pod, container, node) (container:swaplens_memory_limit_used_ratio:top20{cluster=\"$cluster\"}))","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"Memory limit used","description":"The working set over the limit. Swapping lowers it.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":12,"x":12,"y":24},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["namespace","workload","pod","container","node","Value"]}}},{"id":"organize","options":{"indexByName":{"namespace":0,"workload":1,"pod":2,"container":3,"node":4,"Value":5},"renameByName":{"Value":"used"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"used","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.9,"color":"orange"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"used"},"properties":[{"id":"unit","value":"percentunit"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]},{"matcher":{"id":"byName","options":"workload"},"properties":[{"id":"links","value":[{"title":"Open this workload","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=${__data.fields.workload}&var-pod=All"}]}]},{"matcher":{"id":"byName","options":"pod"},"properties":[{"id":"links","value":[{"title":"Open this pod","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=All&var-pod=${__data.fields.pod}"}]}]},{"matcher":{"id":"byName","options":"node"},"properties":[{"id":"links","value":[{"title":"Open this node","url":"/d/swaplens-node?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-node=${__data.fields.node}"}]}]}]}},{"type":"row","collapsed":false,"id":15,"panels":[],"title":"OOM kills","gridPos":{"h":1,"w":24,"x":0,"y":33}},{"type":"timeseries","id":16,"targets":[{"expr":"sum by (boundary) (boundary:swaplens_oom_kills:increase10m{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{boundary}}","range":true,"refId":"A"}],"title":"Kills by the ceiling that was hit","description":"Kills in the 10 minutes before each point.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":0,"y":34},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"none","decimals":0,"thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":60,"showPoints":"never","axisWidth":80,"axisSoftMin":0,"stacking":{"mode":"normal"}}},"overrides":[]}},{"type":"timeseries","id":17,"targets":[{"expr":"count by (swap) (victim:swaplens_last_oom_timestamp_seconds:top50{cluster=\"$cluster\"} > time() - 600)","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{swap}}","range":true,"refId":"A"}],"title":"Victims by why swap did not help","description":"Victims of the 10 minutes before each point, up to 50. none: no entitlement. exhausted: entitlement used up. device_full: the node's swap was full. unused: it could not swap.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":12,"y":34},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"none","decimals":0,"thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":60,"showPoints":"never","axisWidth":80,"axisSoftMin":0,"stacking":{"mode":"normal"}}},"overrides":[]}},{"type":"table","id":18,"targets":[{"expr":"topk(50, 1000 * max by (namespace, pod, container, unit, node, boundary, swap) (max_over_time(victim:swaplens_last_oom_timestamp_seconds:top50{cluster=\"$cluster\"}[$__range]) > time() - $__range_s))","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"Latest kills","description":"The last kill of each victim in the time range, with its verdict.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":24,"x":0,"y":42},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["namespace","pod","container","unit","node","boundary","swap","Value"]}}},{"id":"organize","options":{"indexByName":{"namespace":0,"pod":1,"container":2,"unit":3,"node":4,"boundary":5,"swap":6,"Value":7},"renameByName":{"Value":"killed"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"killed","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"killed"},"properties":[{"id":"unit","value":"dateTimeFromNow"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]},{"matcher":{"id":"byName","options":"pod"},"properties":[{"id":"links","value":[{"title":"Open this pod","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=All&var-pod=${__data.fields.pod}"}]}]},{"matcher":{"id":"byName","options":"node"},"properties":[{"id":"links","value":[{"title":"Open this node","url":"/d/swaplens-node?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-node=${__data.fields.node}"}]}]}]}},{"type":"row","collapsed":false,"id":19,"panels":[],"title":"Swap across nodes","gridPos":{"h":1,"w":24,"x":0,"y":51}},{"type":"timeseries","id":20,"targets":[{"expr":"sum(cluster:swaplens_swap_total_bytes:sum{cluster=\"$cluster\"}) - sum(cluster:swaplens_swap_free_bytes:sum{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"used","range":true,"refId":"A"},{"expr":"sum(cluster:swaplens_swap_entitled_bytes:sum{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"entitlements","range":true,"refId":"B"},{"expr":"sum(cluster:swaplens_swap_total_bytes:sum{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"size","range":true,"refId":"C"}],"title":"Swap in the cluster","description":"Swap in use, against what the containers may use and what there is.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":0,"y":52},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"bytes","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[{"matcher":{"id":"byFrameRefID","options":"B"},"properties":[{"id":"custom.lineStyle","value":{"fill":"dash","dash":[10,10]}},{"id":"custom.fillOpacity","value":0},{"id":"custom.stacking","value":{"mode":"none"}}]},{"matcher":{"id":"byFrameRefID","options":"C"},"properties":[{"id":"custom.lineStyle","value":{"fill":"dash","dash":[10,10]}},{"id":"custom.fillOpacity","value":0},{"id":"custom.stacking","value":{"mode":"none"}}]}]}},{"type":"timeseries","id":21,"targets":[{"expr":"max by (node) (node:swaplens_thrash_bytes_per_second:top20{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{node}}","range":true,"refId":"A"}],"title":"Swap-in by node","description":"The 20 nodes that read the most back from swap.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":12,"y":52},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"binBps","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1048576,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"table","id":22,"targets":[{"expr":"max by (node) (node:swaplens_swap_used_ratio:top20{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"Fullest swap","description":"On a node whose swap is full, entitlements are worth nothing.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":12,"x":0,"y":60},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["node","Value"]}}},{"id":"organize","options":{"indexByName":{"node":0,"Value":1},"renameByName":{"Value":"swap used"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"swap used","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.8,"color":"orange"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"swap used"},"properties":[{"id":"unit","value":"percentunit"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]},{"matcher":{"id":"byName","options":"node"},"properties":[{"id":"links","value":[{"title":"Open this node","url":"/d/swaplens-node?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-node=${__data.fields.node}"}]}]}]}},{"type":"table","id":23,"targets":[{"expr":"max by (node) (node:swaplens_memory_used_ratio:top20{cluster=\"$cluster\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"Fullest RAM","description":"RAM that is neither free nor easy to reclaim.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":12,"x":12,"y":60},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["node","Value"]}}},{"id":"organize","options":{"indexByName":{"node":0,"Value":1},"renameByName":{"Value":"RAM used"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"RAM used","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"RAM used"},"properties":[{"id":"unit","value":"percentunit"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]},{"matcher":{"id":"byName","options":"node"},"properties":[{"id":"links","value":[{"title":"Open this node","url":"/d/swaplens-node?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-node=${__data.fields.node}"}]}]}]}}],"links":[{"title":"swaplens","type":"dashboards","icon":"","tooltip":"","tags":["swaplens"],"asDropdown":false,"targetBlank":false,"includeVars":true,"keepTime":true}]}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: swaplens-dashboard-node
  namespace: swaplens
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
    grafana_dashboard: '1'
data:
  swaplens-node.json: |
    {"schemaVersion":42,"templating":{"list":[{"type":"datasource","name":"datasource","label":"Data source","skipUrlSync":false,"query":"prometheus","current":{"text":"default","value":"default","selected":true},"multi":false,"allowCustomValue":true,"includeAll":false},{"type":"query","name":"cluster","label":"Cluster","skipUrlSync":false,"query":"label_values(swaplens_build_info, cluster)","datasource":{"type":"prometheus","uid":"${datasource}"},"multi":false,"allowCustomValue":true,"refresh":2,"sort":1,"includeAll":false},{"type":"query","name":"node","label":"Node","skipUrlSync":false,"query":"label_values(swaplens_build_info{cluster=\"$cluster\"}, node)","datasource":{"type":"prometheus","uid":"${datasource}"},"multi":false,"allowCustomValue":true,"refresh":2,"sort":1,"includeAll":false}]},"annotations":{"list":[{"name":"OOM kill","enable":true,"iconColor":"red","datasource":{"type":"prometheus","uid":"${datasource}"},"hide":false,"builtIn":0,"expr":"1000 * (swaplens_container_last_oom_timestamp_seconds{cluster=\"$cluster\", node=\"$node\"} or swaplens_pod_last_oom_timestamp_seconds{cluster=\"$cluster\", node=\"$node\"} or swaplens_unit_last_oom_timestamp_seconds{cluster=\"$cluster\", node=\"$node\"} or swaplens_node_last_oom_timestamp_seconds{cluster=\"$cluster\", node=\"$node\"})","titleFormat":"OOM kill","tagKeys":"namespace,pod,container,unit,boundary,swap,cause","step":"15s","useValueForTime":true},{"name":"Eviction","enable":true,"iconColor":"purple","datasource":{"type":"prometheus","uid":"${datasource}"},"hide":false,"builtIn":0,"expr":"1000 * (swaplens_pod_last_eviction_timestamp_seconds{cluster=\"$cluster\", node=\"$node\"})","titleFormat":"Eviction","tagKeys":"namespace,pod,container,unit,boundary,swap,cause","step":"15s","useValueForTime":true},{"name":"Other incident","enable":true,"iconColor":"yellow","datasource":{"type":"prometheus","uid":"${datasource}"},"hide":false,"builtIn":0,"expr":"1000 * (swaplens_incident_start_timestamp_seconds{cluster=\"$cluster\", node=\"$node\", cause!=\"eviction\"})","titleFormat":"{{cause}}","tagKeys":"namespace,pod,container,unit,boundary,swap,cause","step":"15s","useValueForTime":true},{"name":"Thrashing or slowed","enable":true,"iconColor":"orange","datasource":{"type":"prometheus","uid":"${datasource}"},"hide":false,"builtIn":0,"expr":"ALERTS{cluster=\"$cluster\", node=\"$node\", alertname=~\"Swaplens.*(Thrashing|Slowed)\", alertstate=\"firing\"}","titleFormat":"{{alertname}}","tagKeys":"namespace,pod,container,unit,boundary,swap,cause","step":"15s","useValueForTime":false}]},"uid":"swaplens-node","title":"swaplens / Node","description":"Where one node's RAM, swap and VRAM go.","tags":["swaplens"],"timezone":"browser","editable":true,"graphTooltip":1,"time":{"from":"now-1h","to":"now"},"fiscalYearStartMonth":0,"refresh":"30s","panels":[{"type":"row","collapsed":false,"id":1,"panels":[],"title":"RAM","gridPos":{"h":1,"w":24,"x":0,"y":0}},{"type":"timeseries","id":2,"targets":[{"expr":"sum(swaplens_pod_memory_usage_bytes{cluster=\"$cluster\", node=\"$node\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"pods","range":true,"refId":"A"},{"expr":"sum(swaplens_unit_memory_usage_bytes{cluster=\"$cluster\", node=\"$node\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"system","range":true,"refId":"B"},{"expr":"swaplens_node_memory_hugepages_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"huge pages","range":true,"refId":"C"},{"expr":"swaplens_node_memory_free_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"free","range":true,"refId":"D"},{"expr":"swaplens_node_memory_total_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"total","range":true,"refId":"E"},{"expr":"swaplens_node_memory_total_bytes{cluster=\"$cluster\", node=\"$node\"} - swaplens_node_memory_available_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"not reclaimable","range":true,"refId":"F"}],"title":"RAM ledger","description":"Pods, system, huge pages and free memory add up to the total. Usage includes page cache.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":0,"y":1},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"bytes","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":60,"showPoints":"never","axisWidth":80,"axisSoftMin":0,"stacking":{"mode":"normal"}}},"overrides":[{"matcher":{"id":"byFrameRefID","options":"E"},"properties":[{"id":"custom.lineStyle","value":{"fill":"dash","dash":[10,10]}},{"id":"custom.fillOpacity","value":0},{"id":"custom.stacking","value":{"mode":"none"}}]},{"matcher":{"id":"byFrameRefID","options":"F"},"properties":[{"id":"custom.lineStyle","value":{"fill":"dash","dash":[10,10]}},{"id":"custom.fillOpacity","value":0},{"id":"custom.stacking","value":{"mode":"none"}}]}]}},{"type":"timeseries","id":3,"targets":[{"expr":"rate(swaplens_node_memory_stall_seconds_total{cluster=\"$cluster\", node=\"$node\"}[$__rate_interval])","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{kind}}","range":true,"refId":"A"}],"title":"Waiting for memory","description":"The share of time in which some, or all, tasks waited for memory. Needs PSI.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":8,"y":1},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"percentunit","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.05,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":4,"targets":[{"expr":"rate(swaplens_container_file_refault_bytes_total{cluster=\"$cluster\", node=\"$node\"}[$__rate_interval]) > 0","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{namespace}}/{{pod}} {{container}}","range":true,"refId":"A"}],"title":"Who reads files again","description":"Files that were dropped for want of RAM and needed again, by container.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":16,"y":1},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"binBps","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1048576,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":5,"targets":[{"expr":"swaplens_node_eviction_headroom_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"headroom","range":true,"refId":"A"}],"title":"Left before an eviction","description":"By the kubelet's own formula, to its hard threshold. Below 0 it evicts. Empty where it has none.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":0,"y":9},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"bytes","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"table","id":6,"targets":[{"expr":"swaplens_pod_memory_usage_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"RAM by pod","description":"Page cache included.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":8,"x":8,"y":9},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["namespace","pod","Value"]}}},{"id":"organize","options":{"indexByName":{"namespace":0,"pod":1,"Value":2},"renameByName":{"Value":"RAM"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"RAM","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"RAM"},"properties":[{"id":"unit","value":"bytes"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]},{"matcher":{"id":"byName","options":"pod"},"properties":[{"id":"links","value":[{"title":"Open this pod","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=All&var-pod=${__data.fields.pod}"}]}]}]}},{"type":"table","id":7,"targets":[{"expr":"swaplens_unit_memory_usage_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"RAM by system service","description":"`other` is memory that no cgroup is charged for, most of it the kernel's.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":8,"x":16,"y":9},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["unit","Value"]}}},{"id":"organize","options":{"indexByName":{"unit":0,"Value":1},"renameByName":{"Value":"RAM"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"RAM","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"RAM"},"properties":[{"id":"unit","value":"bytes"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]}]}},{"type":"row","collapsed":false,"id":8,"panels":[],"title":"Swap","gridPos":{"h":1,"w":24,"x":0,"y":18}},{"type":"timeseries","id":9,"targets":[{"expr":"swaplens_pod_swap_usage_bytes{cluster=\"$cluster\", node=\"$node\"} > 0","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{namespace}}/{{pod}}","range":true,"refId":"A"},{"expr":"sum(swaplens_unit_swap_usage_bytes{cluster=\"$cluster\", node=\"$node\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"system","range":true,"refId":"B"},{"expr":"swaplens_node_swap_entitled_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"entitlements","range":true,"refId":"C"},{"expr":"swaplens_node_swap_total_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"size","range":true,"refId":"D"}],"title":"Swap ledger","description":"Who holds the swap, against what the containers may use and what there is.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":0,"y":19},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"bytes","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":60,"showPoints":"never","axisWidth":80,"axisSoftMin":0,"stacking":{"mode":"normal"}}},"overrides":[{"matcher":{"id":"byFrameRefID","options":"C"},"properties":[{"id":"custom.lineStyle","value":{"fill":"dash","dash":[10,10]}},{"id":"custom.fillOpacity","value":0},{"id":"custom.stacking","value":{"mode":"none"}}]},{"matcher":{"id":"byFrameRefID","options":"D"},"properties":[{"id":"custom.lineStyle","value":{"fill":"dash","dash":[10,10]}},{"id":"custom.fillOpacity","value":0},{"id":"custom.stacking","value":{"mode":"none"}}]}]}},{"type":"timeseries","id":10,"targets":[{"expr":"rate(swaplens_node_swap_in_bytes_total{cluster=\"$cluster\", node=\"$node\"}[$__rate_interval])","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"in","range":true,"refId":"A"},{"expr":"rate(swaplens_node_swap_out_bytes_total{cluster=\"$cluster\", node=\"$node\"}[$__rate_interval])","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"out","range":true,"refId":"B"}],"title":"Swap traffic","description":"Swap-out alone is cold pages leaving. Steady swap-in is thrashing.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":8,"y":19},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"binBps","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1048576,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":11,"targets":[{"expr":"swaplens_container_thrash_bytes_per_second{cluster=\"$cluster\", node=\"$node\"} > 0","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{namespace}}/{{pod}} {{container}}","range":true,"refId":"A"},{"expr":"rate(swaplens_unit_swap_in_bytes_total{cluster=\"$cluster\", node=\"$node\"}[$__rate_interval]) > 0","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{unit}}","range":true,"refId":"B"}],"title":"Who reads back","description":"Swap-in by container and by system service.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":16,"y":19},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"binBps","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1048576,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"row","collapsed":false,"id":12,"panels":[],"title":"Swap devices","gridPos":{"h":1,"w":24,"x":0,"y":27}},{"type":"timeseries","id":13,"targets":[{"expr":"swaplens_node_swap_device_used_bytes{cluster=\"$cluster\", node=\"$node\"} / swaplens_node_swap_device_size_bytes{cluster=\"$cluster\", node=\"$node\"} * on (device) group_left (kind) topk by (device) (1, swaplens_node_swap_device_info{cluster=\"$cluster\", node=\"$node\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{device}} ({{kind}})","range":true,"refId":"A"}],"title":"Swap areas","description":"How full each swap file or partition is.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":0,"y":28},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"percentunit","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.8,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":14,"targets":[{"expr":"swaplens_node_zswap_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"zswap","range":true,"refId":"A"},{"expr":"swaplens_node_swap_device_ram_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{device}}","range":true,"refId":"B"}],"title":"RAM that swap takes","description":"Compressed pages. zswap's are charged to their containers, and zram's to no one.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":12,"y":28},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"bytes","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":60,"showPoints":"never","axisWidth":80,"axisSoftMin":0,"stacking":{"mode":"normal"}}},"overrides":[]}},{"type":"timeseries","id":15,"targets":[{"expr":"rate(swaplens_node_swap_device_busy_seconds_total{cluster=\"$cluster\", node=\"$node\"}[$__rate_interval])","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{device}}","range":true,"refId":"A"}],"title":"Disk busy","description":"Time with I/O under way on the disk that holds the swap, other traffic included.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":0,"y":36},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"percentunit","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.9,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":16,"targets":[{"expr":"rate(swaplens_node_swap_device_reads_total{cluster=\"$cluster\", node=\"$node\"}[$__rate_interval])","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{device}} reads","range":true,"refId":"A"},{"expr":"rate(swaplens_node_swap_device_writes_total{cluster=\"$cluster\", node=\"$node\"}[$__rate_interval])","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{device}} writes","range":true,"refId":"B"}],"title":"Disk operations","description":"Hold these against the disk's rated IOPS.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":12,"y":36},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"iops","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"row","collapsed":false,"id":17,"panels":[],"title":"GPUs","gridPos":{"h":1,"w":24,"x":0,"y":44}},{"type":"timeseries","id":18,"targets":[{"expr":"sum by (namespace, pod, container) (swaplens_container_gpu_memory_bytes{cluster=\"$cluster\", node=\"$node\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{namespace}}/{{pod}} {{container}}","range":true,"refId":"A"},{"expr":"sum(swaplens_gpu_memory_unattributed_bytes{cluster=\"$cluster\", node=\"$node\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"unattributed","range":true,"refId":"B"}],"title":"VRAM by container","description":"On all of the node's GPUs. Unattributed VRAM is tied to no container.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":0,"y":45},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"bytes","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":60,"showPoints":"never","axisWidth":80,"axisSoftMin":0,"stacking":{"mode":"normal"}}},"overrides":[]}},{"type":"timeseries","id":19,"targets":[{"expr":"swaplens_gpu_memory_used_bytes{cluster=\"$cluster\", node=\"$node\"} / swaplens_gpu_memory_total_bytes{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{gpu_uuid}}","range":true,"refId":"A"}],"title":"VRAM used","description":"vLLM fills a GPU on purpose. A full GPU is a risk only where pods share it.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":8,"y":45},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"percentunit","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.95,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":20,"targets":[{"expr":"swaplens_gpu_utilization_ratio{cluster=\"$cluster\", node=\"$node\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{gpu_uuid}}","range":true,"refId":"A"}],"title":"GPU utilisation","description":"The share of time with a kernel running. MIG devices do not report it.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":16,"y":45},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"percentunit","max":1,"thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}}],"links":[{"title":"swaplens","type":"dashboards","icon":"","tooltip":"","tags":["swaplens"],"asDropdown":false,"targetBlank":false,"includeVars":true,"keepTime":true}]}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: swaplens-dashboard-workload
  namespace: swaplens
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
    grafana_dashboard: '1'
data:
  swaplens-workload.json: |
    {"schemaVersion":42,"templating":{"list":[{"type":"datasource","name":"datasource","label":"Data source","skipUrlSync":false,"query":"prometheus","current":{"text":"default","value":"default","selected":true},"multi":false,"allowCustomValue":true,"includeAll":false},{"type":"query","name":"cluster","label":"Cluster","skipUrlSync":false,"query":"label_values(swaplens_build_info, cluster)","datasource":{"type":"prometheus","uid":"${datasource}"},"multi":false,"allowCustomValue":true,"refresh":2,"sort":1,"includeAll":false},{"type":"query","name":"namespace","label":"Namespace","skipUrlSync":false,"query":"label_values(swaplens_container_info{cluster=\"$cluster\"}, namespace)","datasource":{"type":"prometheus","uid":"${datasource}"},"multi":false,"allowCustomValue":true,"refresh":2,"sort":1,"includeAll":false},{"type":"query","name":"workload","label":"Workload","skipUrlSync":false,"query":"label_values(swaplens_container_info{cluster=\"$cluster\", namespace=\"$namespace\"}, workload)","datasource":{"type":"prometheus","uid":"${datasource}"},"multi":true,"allowCustomValue":true,"refresh":2,"sort":1,"includeAll":true,"allValue":".*"},{"type":"query","name":"pod","label":"Pod","skipUrlSync":false,"query":"label_values(swaplens_container_info{cluster=\"$cluster\", namespace=\"$namespace\", workload=~\"$workload\"}, pod)","datasource":{"type":"prometheus","uid":"${datasource}"},"multi":true,"allowCustomValue":true,"refresh":2,"sort":1,"includeAll":true}]},"annotations":{"list":[{"name":"OOM kill","enable":true,"iconColor":"red","datasource":{"type":"prometheus","uid":"${datasource}"},"hide":false,"builtIn":0,"expr":"1000 * (swaplens_container_last_oom_timestamp_seconds{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"} or swaplens_pod_last_oom_timestamp_seconds{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"})","titleFormat":"OOM kill","tagKeys":"namespace,pod,container,unit,boundary,swap,cause","step":"15s","useValueForTime":true},{"name":"Eviction","enable":true,"iconColor":"purple","datasource":{"type":"prometheus","uid":"${datasource}"},"hide":false,"builtIn":0,"expr":"1000 * (swaplens_pod_last_eviction_timestamp_seconds{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"})","titleFormat":"Eviction","tagKeys":"namespace,pod,container,unit,boundary,swap,cause","step":"15s","useValueForTime":true},{"name":"Other incident","enable":true,"iconColor":"yellow","datasource":{"type":"prometheus","uid":"${datasource}"},"hide":false,"builtIn":0,"expr":"1000 * (swaplens_incident_start_timestamp_seconds{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\", cause!=\"eviction\"})","titleFormat":"{{cause}}","tagKeys":"namespace,pod,container,unit,boundary,swap,cause","step":"15s","useValueForTime":true},{"name":"Thrashing or slowed","enable":true,"iconColor":"orange","datasource":{"type":"prometheus","uid":"${datasource}"},"hide":false,"builtIn":0,"expr":"ALERTS{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\", alertname=~\"Swaplens.*(Thrashing|Slowed)\", alertstate=\"firing\"}","titleFormat":"{{alertname}}","tagKeys":"namespace,pod,container,unit,boundary,swap,cause","step":"15s","useValueForTime":false}]},"uid":"swaplens-workload","title":"swaplens / Workload","description":"One workload's VRAM, RAM and swap against their ceilings, and what it costs.","tags":["swaplens"],"timezone":"browser","editable":true,"graphTooltip":1,"time":{"from":"now-1h","to":"now"},"fiscalYearStartMonth":0,"refresh":"30s","panels":[{"type":"row","collapsed":false,"id":1,"panels":[],"title":"Latency and memory","gridPos":{"h":1,"w":24,"x":0,"y":0}},{"type":"timeseries","id":2,"targets":[{"expr":"pod:swaplens_inference_token_seconds:mean{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"} or pod:swaplens_inference_compute_seconds:mean{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}}","range":true,"refId":"A"},{"expr":"pod:swaplens_inference_baseline_seconds:median{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} baseline","range":true,"refId":"B"}],"title":"Latency","description":"The inference server's own time for a token (Triton: for a request), against its baseline. Empty unless Prometheus scrapes the server.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":24,"x":0,"y":1},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"s","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[{"matcher":{"id":"byFrameRefID","options":"B"},"properties":[{"id":"custom.lineStyle","value":{"fill":"dash","dash":[10,10]}},{"id":"custom.fillOpacity","value":0},{"id":"custom.stacking","value":{"mode":"none"}}]}]}},{"type":"timeseries","id":3,"targets":[{"expr":"swaplens_container_gpu_memory_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}} {{gpu_uuid}}","range":true,"refId":"A"},{"expr":"swaplens_gpu_memory_total_bytes{cluster=\"$cluster\"} and on (node, gpu_uuid) swaplens_container_gpu_memory_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"size of {{gpu_uuid}}","range":true,"refId":"B"}],"title":"VRAM","description":"VRAM held on each GPU, against the GPU's size. vLLM fills a GPU on purpose.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":24,"x":0,"y":9},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"bytes","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[{"matcher":{"id":"byFrameRefID","options":"B"},"properties":[{"id":"custom.lineStyle","value":{"fill":"dash","dash":[10,10]}},{"id":"custom.fillOpacity","value":0},{"id":"custom.stacking","value":{"mode":"none"}}]}]}},{"type":"timeseries","id":4,"targets":[{"expr":"pod:swaplens_inference_kv_cache_usage_ratio:max{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}}","range":true,"refId":"A"}],"title":"KV cache","description":"How much of the VRAM that the server set aside is in use. When it is full, requests wait or are preempted.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":5,"w":24,"x":0,"y":17},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"percentunit","max":1,"thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":5,"targets":[{"expr":"swaplens_container_memory_working_set_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}} working set","range":true,"refId":"A"},{"expr":"swaplens_container_demand_peak_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}} demand","range":true,"refId":"B"},{"expr":"swaplens_container_memory_mapped_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}} mapped","range":true,"refId":"C"},{"expr":"swaplens_container_demand_max_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}} most needed","range":true,"refId":"D"},{"expr":"max by (container) (swaplens_container_memory_limit_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"} < +Inf)","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{container}} limit","range":true,"refId":"E"},{"expr":"max by (container) (swaplens_container_memory_request_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{container}} request","range":true,"refId":"F"}],"title":"RAM","description":"Demand cannot be dropped: above the limit, the rest is in swap. Mapped files, such as weights, can be dropped, but the server then crawls. A limit should hold the most needed.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":24,"x":0,"y":22},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"bytes","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[{"matcher":{"id":"byFrameRefID","options":"E"},"properties":[{"id":"custom.lineStyle","value":{"fill":"dash","dash":[10,10]}},{"id":"custom.fillOpacity","value":0},{"id":"custom.stacking","value":{"mode":"none"}}]},{"matcher":{"id":"byFrameRefID","options":"F"},"properties":[{"id":"custom.lineStyle","value":{"fill":"dash","dash":[10,10]}},{"id":"custom.fillOpacity","value":0},{"id":"custom.stacking","value":{"mode":"none"}}]}]}},{"type":"timeseries","id":6,"targets":[{"expr":"swaplens_container_swap_usage_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}}","range":true,"refId":"A"},{"expr":"swaplens_container_zswap_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}} RAM in zswap","range":true,"refId":"B"},{"expr":"swaplens_container_swap_limit_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"} < +Inf","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}} entitlement","range":true,"refId":"C"}],"title":"Swap","description":"Swap in use against the entitlement, which follows from the request and the node.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":24,"x":0,"y":30},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"bytes","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[{"matcher":{"id":"byFrameRefID","options":"C"},"properties":[{"id":"custom.lineStyle","value":{"fill":"dash","dash":[10,10]}},{"id":"custom.fillOpacity","value":0},{"id":"custom.stacking","value":{"mode":"none"}}]}]}},{"type":"row","collapsed":false,"id":7,"panels":[],"title":"Does it hurt?","gridPos":{"h":1,"w":24,"x":0,"y":38}},{"type":"timeseries","id":8,"targets":[{"expr":"swaplens_container_thrash_bytes_per_second{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}}","range":true,"refId":"A"}],"title":"Thrash","description":"Swap-in over the last 30 s.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":0,"y":39},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"binBps","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1048576,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":9,"targets":[{"expr":"rate(swaplens_container_file_refault_bytes_total{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}[$__rate_interval])","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}}","range":true,"refId":"A"}],"title":"Files read again","description":"Files that were dropped for want of RAM and needed again. This needs no swap.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":12,"y":39},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"binBps","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1048576,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":10,"targets":[{"expr":"rate(swaplens_container_memory_stall_seconds_total{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\", kind=\"some\"}[$__rate_interval])","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}} memory","range":true,"refId":"A"},{"expr":"rate(swaplens_container_io_stall_seconds_total{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}[$__rate_interval])","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}} I/O","range":true,"refId":"B"}],"title":"Waiting for memory or I/O","description":"The share of time in which a task waited. Waits for swap and for files often show only as I/O. Needs PSI.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":0,"y":47},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"percentunit","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.05,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":11,"targets":[{"expr":"swaplens_gpu_utilization_ratio{cluster=\"$cluster\"} and on (node, gpu_uuid) swaplens_container_gpu_memory_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{node}} {{gpu_uuid}}","range":true,"refId":"A"}],"title":"GPU utilisation","description":"Of the GPUs that these pods use. A dip beside thrash is a GPU that waits for the disk.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":12,"y":47},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"percentunit","max":1,"thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"row","collapsed":false,"id":12,"panels":[],"title":"Or is it load?","gridPos":{"h":1,"w":24,"x":0,"y":55}},{"type":"timeseries","id":13,"targets":[{"expr":"pod:swaplens_inference_tokens:rate{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}}","range":true,"refId":"A"}],"title":"Tokens a second","description":"Latency that rises with throughput is load. With falling throughput it is harm.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":0,"y":56},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"none","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":14,"targets":[{"expr":"pod:swaplens_inference_first_token_seconds:mean{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}}","range":true,"refId":"A"}],"title":"Time to first token","description":"The wait in the queue included.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":8,"y":56},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"s","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":15,"targets":[{"expr":"pod:swaplens_inference_requests_running:sum{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} running","range":true,"refId":"A"},{"expr":"pod:swaplens_inference_requests_waiting:sum{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} waiting","range":true,"refId":"B"},{"expr":"pod:swaplens_inference_preemptions:rate{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} preempted","range":true,"refId":"C"}],"title":"Requests","description":"Running, waiting, and preempted each second for want of KV cache.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":8,"x":16,"y":56},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"none","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"row","collapsed":false,"id":16,"panels":[],"title":"How close is a kill?","gridPos":{"h":1,"w":24,"x":0,"y":64}},{"type":"timeseries","id":17,"targets":[{"expr":"swaplens_container_headroom_bytes{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}}","range":true,"refId":"A"}],"title":"Headroom","description":"What each container can still allocate before a kill, at best.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":0,"y":65},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"bytes","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"timeseries","id":18,"targets":[{"expr":"swaplens_container_swap_entitlement_used_ratio{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"instant":false,"legendFormat":"{{pod}} {{container}}","range":true,"refId":"A"}],"title":"Swap entitlement used","description":"It does not fall by itself.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":8,"w":12,"x":12,"y":65},"repeatDirection":"h","options":{"legend":{"displayMode":"list","placement":"bottom","showLegend":true,"calcs":[]},"tooltip":{"mode":"multi","sort":"desc"}},"fieldConfig":{"defaults":{"unit":"percentunit","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":0.5,"color":"orange"}]},"custom":{"thresholdsStyle":{"mode":"dashed"},"fillOpacity":8,"showPoints":"never","axisWidth":80,"axisSoftMin":0}},"overrides":[]}},{"type":"table","id":19,"targets":[{"expr":"swaplens_pod_oom_kills_total{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"}","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"OOM kills","description":"Since each pod began.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":12,"x":0,"y":73},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["pod","node","namespace","Value"]}}},{"id":"organize","options":{"indexByName":{"pod":0,"node":1,"namespace":2,"Value":3},"renameByName":{"Value":"kills"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"kills","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"green"},{"value":1,"color":"red"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"kills"},"properties":[{"id":"unit","value":"none"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]},{"matcher":{"id":"byName","options":"pod"},"properties":[{"id":"links","value":[{"title":"Open this pod","url":"/d/swaplens-workload?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-workload=All&var-pod=${__data.fields.pod}"}]}]},{"matcher":{"id":"byName","options":"node"},"properties":[{"id":"links","value":[{"title":"Open this node","url":"/d/swaplens-node?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&var-node=${__data.fields.node}"}]}]}]}},{"type":"table","id":20,"targets":[{"expr":"count by (container, reason) (swaplens_container_swap_disabled{cluster=\"$cluster\", namespace=\"$namespace\", pod=~\"$pod\"})","datasource":{"type":"prometheus","uid":"${datasource}"},"format":"table","instant":true,"range":false,"refId":"A"}],"title":"Containers without swap","description":"Why the kubelet gives them no entitlement.","transparent":false,"datasource":{"type":"prometheus","uid":"${datasource}"},"gridPos":{"h":9,"w":12,"x":12,"y":73},"repeatDirection":"h","transformations":[{"id":"filterFieldsByName","options":{"include":{"names":["container","reason","Value"]}}},{"id":"organize","options":{"indexByName":{"container":0,"reason":1,"Value":2},"renameByName":{"Value":"pods"}}}],"options":{"frameIndex":0,"showHeader":true,"showTypeIcons":false,"sortBy":[{"displayName":"pods","desc":true}],"cellHeight":"sm"},"fieldConfig":{"defaults":{"unit":"string","thresholds":{"mode":"absolute","steps":[{"value":null,"color":"text"}]},"custom":{"align":"auto","inspect":false}},"overrides":[{"matcher":{"id":"byName","options":"pods"},"properties":[{"id":"unit","value":"none"},{"id":"custom.cellOptions","value":{"type":"color-text"}}]}]}}],"links":[{"title":"swaplens","type":"dashboards","icon":"","tooltip":"","tags":["swaplens"],"asDropdown":false,"targetBlank":false,"includeVars":true,"keepTime":true}]}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: swaplens
  namespace: swaplens
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
    release: kube-prometheus-stack
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: swaplens
  podMetricsEndpoints:
  - port: metrics
    interval: 15s
    honorLabels: true
    relabelings:
    - action: replace
      targetLabel: job
      replacement: swaplens
    - action: replace
      targetLabel: node
      sourceLabels:
      - __meta_kubernetes_pod_node_name
    - action: replace
      targetLabel: instance
      sourceLabels:
      - __meta_kubernetes_pod_node_name
    - action: labeldrop
      regex: namespace|pod|container
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: swaplens
  namespace: swaplens
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
    release: kube-prometheus-stack
spec:
  groups:
  - interval: 30s
    name: swaplens.agent
    rules:
    - alert: SwaplensSourceDown
      annotations:
        description: Metrics and alerts that need it are missing. `swaplens doctor` gives the cause.
        runbook_url: docs/runbook.md#swaplenssourcedown
        summary: swaplens on {{ $labels.node }} cannot read its {{ $labels.source }} source.
      expr: max by (cluster, node, source) (swaplens_source_up) == 0
      for: 5m
      keep_firing_for: 2m
      labels:
        severity: warning
    - alert: SwaplensSinkDown
      annotations:
        description: Kills are still counted and still page. The agent's log gives the cause.
        runbook_url: docs/runbook.md#swaplenssinkdown
        summary: swaplens on {{ $labels.node }} cannot write OOM kills to its {{ $labels.sink }} sink.
      expr: max by (cluster, node, sink) (swaplens_sink_up) == 0
      for: 15m
      keep_firing_for: 2m
      labels:
        severity: warning
    - alert: SwaplensAgentDown
      annotations:
        description: No OOM kill there can page until this is mended.
        runbook_url: docs/runbook.md#swaplensagentdown
        summary: '{{ with $labels.node }}swaplens on {{ . }} does not answer. {{- else }}Prometheus scrapes
          no swaplens agent.{{ end }}'
      expr: max by (cluster, node) (up{job="swaplens"}) == 0 or absent(up{job="swaplens"})
      for: 5m
      labels:
        severity: warning
    - alert: SwaplensAgentMissing
      annotations:
        description: No OOM kill there can page until this is mended. Its pod's events give the cause.
        runbook_url: docs/runbook.md#swaplensagentmissing
        summary: No swaplens agent has started on {{ or $labels.node "one or more nodes" }}.
      expr: |-
        (
          group by (cluster, node) (kube_pod_info{created_by_kind="DaemonSet", created_by_name=~"swaplens(-gpu)?"})
          unless on (cluster, node) up{job="swaplens"}
          or group by (cluster) (
            kube_daemonset_status_desired_number_scheduled{daemonset=~"swaplens(-gpu)?"}
            > kube_daemonset_status_current_number_scheduled
          )
        )
        and on (cluster) up{job="swaplens"}
      for: 10m
      labels:
        severity: warning
  - interval: 30s
    name: swaplens.containers
    rules:
    - alert: SwaplensSwapEntitlementHigh
      annotations:
        description: '{{ range printf "max(avg_over_time(swaplens_container_thrash_bytes_per_second{node=%q,namespace=%q,pod=%q,container=%q}[2m]))"
          $labels.node $labels.namespace $labels.pod $labels.container | query }} {{- if ge .Value 4096.0
          }}Pages are being read back at {{ .Value | humanize1024 }}B/s. {{ else }}Pages are not being
          read back: it has lost headroom, not speed. {{ end }}{{ end }}Swap usage does not fall by itself.
          Once the entitlement is used up, growth past the memory limit ends in an OOM kill. {{ $it :=
          printf "cluster=%q,node=%q,namespace=%q,pod=%q,container=%q" $labels.cluster $labels.node $labels.namespace
          $labels.pod $labels.container -}} {{ if printf "swaplens_incident_open{%s,cause=''node_pressure''}
          or swaplens_container_pushed_out{%s} unless on () swaplens_incident_open{%s,cause=~''.+_thrash''}"
          $it $it $it | query -}} The node ran short of RAM and pushed it out, so a higher limit would
          not help.{{ $node := printf "cluster=%q,node=%q" $labels.cluster $labels.node -}} {{ with printf
          "sort_desc(topk(3, sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s}
          - swaplens_container_memory_request_bytes{%s} or swaplens_container_memory_working_set_bytes{%s})
          > 0))" $node $node $node | query }} Furthest over their requests:{{ range $n, $pod := . }}{{
          if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }} by {{ $pod.Value | humanize1024
          }}B{{ end }}. {{- else }} No pod is over its request.{{ end }} {{- else }}No shortage on the
          node was seen, so it has outgrown its limit: raise that.{{ end }}'
        runbook_url: docs/runbook.md#swaplensswapentitlementhigh
        summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} holds
          {{ $value | humanizePercentage }} of its swap entitlement.
        why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
      expr: |-
        max by (cluster, node, namespace, pod, container) (
          swaplens_container_swap_entitlement_used_ratio{namespace=~".+"} > 0.5
          and swaplens_container_swap_usage_bytes > 16 * 1024 * 1024
          or on (cluster, node, namespace, pod, container)
          swaplens_container_swap_entitlement_used_ratio > 0.9 * 0.5
          and on (cluster, node, namespace, pod, container) ALERTS{alertname="SwaplensSwapEntitlementHigh", alertstate="firing"}
        )
        * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
        topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
          ALERTS{alertname="SwaplensSwapEntitlementHigh"}
          or on (cluster, node, namespace, pod) swaplens_container_info
          or on (cluster, node, namespace, pod) swaplens_container_swap_entitlement_used_ratio
        ))
      for: 5m
      keep_firing_for: 5m
      labels:
        severity: critical
    - alert: SwaplensThrashing
      annotations:
        description: 'The memory it works on does not fit in its RAM, so it waits for the swap device.
          {{ $it := printf "cluster=%q,node=%q,namespace=%q,pod=%q,container=%q" $labels.cluster $labels.node
          $labels.namespace $labels.pod $labels.container -}} {{ if printf "swaplens_incident_open{%s,cause=''node_pressure''}
          or swaplens_container_pushed_out{%s} unless on () swaplens_incident_open{%s,cause=~''.+_thrash''}"
          $it $it $it | query -}} The node ran short of RAM and pushed it out, so a higher limit would
          not help.{{ $node := printf "cluster=%q,node=%q" $labels.cluster $labels.node -}} {{ with printf
          "sort_desc(topk(3, sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s}
          - swaplens_container_memory_request_bytes{%s} or swaplens_container_memory_working_set_bytes{%s})
          > 0))" $node $node $node | query }} Furthest over their requests:{{ range $n, $pod := . }}{{
          if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }} by {{ $pod.Value | humanize1024
          }}B{{ end }}. {{- else }} No pod is over its request.{{ end }} {{- else }}No shortage on the
          node was seen, so it has outgrown its limit: raise that.{{ end }}'
        runbook_url: docs/runbook.md#swaplensthrashing
        summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} is reading
          {{ $value | humanize1024 }}B/s back from swap.
        why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
      expr: |-
        max by (cluster, node, namespace, pod, container) (
          (
            rate(swaplens_container_swap_in_bytes_total{namespace=~".+"}[2m]) > 1 * 1024 * 1024
            or avg_over_time(swaplens_container_thrash_bytes_per_second{namespace=~".+"}[2m]) > 1 * 1024 * 1024
            unless last_over_time(swaplens_container_swap_out_bytes_total[2m])
          )
          unless on (cluster, node, namespace, pod, container) max by (cluster, node, namespace, pod, container) (
            rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m])
            or rate(swaplens_container_io_stall_seconds_total[2m])
          ) <= 0.05
          unless on (cluster, node, namespace, pod) (
            max_over_time(swaplens_container_gpu_request[10m]) > 0
            or max_over_time(swaplens_container_gpu_memory_bytes[10m]) > 0
          )
        )
        * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
        topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
          ALERTS{alertname="SwaplensThrashing"}
          or on (cluster, node, namespace, pod) swaplens_container_info
          or on (cluster, node, namespace, pod) swaplens_container_swap_in_bytes_total
        ))
      for: 5m
      keep_firing_for: 5m
      labels:
        holds_gpu: 'false'
        severity: warning
    - alert: SwaplensThrashing
      annotations:
        description: 'The memory it works on does not fit in its RAM, so it waits for the swap device
          while its pod holds a GPU. {{ $it := printf "cluster=%q,node=%q,namespace=%q,pod=%q,container=%q"
          $labels.cluster $labels.node $labels.namespace $labels.pod $labels.container -}} {{ if printf
          "swaplens_incident_open{%s,cause=''node_pressure''} or swaplens_container_pushed_out{%s} unless
          on () swaplens_incident_open{%s,cause=~''.+_thrash''}" $it $it $it | query -}} The node ran
          short of RAM and pushed it out, so a higher limit would not help.{{ $node := printf "cluster=%q,node=%q"
          $labels.cluster $labels.node -}} {{ with printf "sort_desc(topk(3, sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s}
          - swaplens_container_memory_request_bytes{%s} or swaplens_container_memory_working_set_bytes{%s})
          > 0))" $node $node $node | query }} Furthest over their requests:{{ range $n, $pod := . }}{{
          if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }} by {{ $pod.Value | humanize1024
          }}B{{ end }}. {{- else }} No pod is over its request.{{ end }} {{- else }}No shortage on the
          node was seen, so it has outgrown its limit: raise that.{{ end }}'
        runbook_url: docs/runbook.md#swaplensthrashing
        summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} is reading
          {{ $value | humanize1024 }}B/s back from swap.
        why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
      expr: |-
        max by (cluster, node, namespace, pod, container) (
          (
            rate(swaplens_container_swap_in_bytes_total{namespace=~".+"}[2m]) > 1 * 1024 * 1024
            or avg_over_time(swaplens_container_thrash_bytes_per_second{namespace=~".+"}[2m]) > 1 * 1024 * 1024
            unless last_over_time(swaplens_container_swap_out_bytes_total[2m])
          )
          unless on (cluster, node, namespace, pod, container) max by (cluster, node, namespace, pod, container) (
            rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m])
            or rate(swaplens_container_io_stall_seconds_total[2m])
          ) <= 0.05
          and on (cluster, node, namespace, pod) (
            max_over_time(swaplens_container_gpu_request[10m]) > 0
            or max_over_time(swaplens_container_gpu_memory_bytes[10m]) > 0
          )
        )
        * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
        topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
          ALERTS{alertname="SwaplensThrashing"}
          or on (cluster, node, namespace, pod) swaplens_container_info
          or on (cluster, node, namespace, pod) swaplens_container_swap_in_bytes_total
        ))
      for: 5m
      keep_firing_for: 5m
      labels:
        holds_gpu: 'true'
        severity: warning
    - alert: SwaplensGPUPodThrashing
      annotations:
        description: 'The memory it works on does not fit in its RAM, so it waits for the swap device
          while its pod holds a GPU. {{ $it := printf "cluster=%q,node=%q,namespace=%q,pod=%q,container=%q"
          $labels.cluster $labels.node $labels.namespace $labels.pod $labels.container -}} {{ if printf
          "swaplens_incident_open{%s,cause=''node_pressure''} or swaplens_container_pushed_out{%s} unless
          on () swaplens_incident_open{%s,cause=~''.+_thrash''}" $it $it $it | query -}} The node ran
          short of RAM and pushed it out, so a higher limit would not help.{{ $node := printf "cluster=%q,node=%q"
          $labels.cluster $labels.node -}} {{ with printf "sort_desc(topk(3, sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s}
          - swaplens_container_memory_request_bytes{%s} or swaplens_container_memory_working_set_bytes{%s})
          > 0))" $node $node $node | query }} Furthest over their requests:{{ range $n, $pod := . }}{{
          if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }} by {{ $pod.Value | humanize1024
          }}B{{ end }}. {{- else }} No pod is over its request.{{ end }} {{- else }}No shortage on the
          node was seen, so it has outgrown its limit: raise that.{{ end }}'
        runbook_url: docs/runbook.md#swaplensgpupodthrashing
        summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} is reading
          {{ $value | humanize1024 }}B/s back from swap.
        why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
      expr: |-
        max by (cluster, node, namespace, pod, container) (
          (
            rate(swaplens_container_swap_in_bytes_total{namespace=~".+"}[2m]) > 1 * 1024 * 1024
            or avg_over_time(swaplens_container_thrash_bytes_per_second{namespace=~".+"}[2m]) > 1 * 1024 * 1024
            unless last_over_time(swaplens_container_swap_out_bytes_total[2m])
          )
          unless on (cluster, node, namespace, pod, container) max by (cluster, node, namespace, pod, container) (
            rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m])
            or rate(swaplens_container_io_stall_seconds_total[2m])
          ) <= 0.05
          and on (cluster, node, namespace, pod) (
            max_over_time(swaplens_container_gpu_request[10m]) > 0
            or max_over_time(swaplens_container_gpu_memory_bytes[10m]) > 0
          )
        )
        * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
        topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
          ALERTS{alertname="SwaplensGPUPodThrashing"}
          or on (cluster, node, namespace, pod) swaplens_container_info
          or on (cluster, node, namespace, pod) swaplens_container_swap_in_bytes_total
        ))
      for: 5m
      keep_firing_for: 5m
      labels:
        holds_gpu: 'true'
        severity: critical
    - alert: SwaplensFileThrashing
      annotations:
        description: 'The files it works on, such as mapped weights, do not fit in its RAM, so it waits
          for the disk. Its working set and its swap do not show this. {{ $it := printf "cluster=%q,node=%q,namespace=%q,pod=%q,container=%q"
          $labels.cluster $labels.node $labels.namespace $labels.pod $labels.container -}} {{ if printf
          "swaplens_incident_open{%s,cause=''node_pressure''} or swaplens_container_pushed_out{%s} unless
          on () swaplens_incident_open{%s,cause=~''.+_thrash''}" $it $it $it | query -}} The node ran
          short of RAM and pushed it out, so a higher limit would not help.{{ $node := printf "cluster=%q,node=%q"
          $labels.cluster $labels.node -}} {{ with printf "sort_desc(topk(3, sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s}
          - swaplens_container_memory_request_bytes{%s} or swaplens_container_memory_working_set_bytes{%s})
          > 0))" $node $node $node | query }} Furthest over their requests:{{ range $n, $pod := . }}{{
          if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }} by {{ $pod.Value | humanize1024
          }}B{{ end }}. {{- else }} No pod is over its request.{{ end }} {{- else }}No shortage on the
          node was seen, so it has outgrown its limit: raise that.{{ end }}'
        runbook_url: docs/runbook.md#swaplensfilethrashing
        summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} is reading
          {{ $value | humanize1024 }}B/s of its files again.
        why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
      expr: |-
        max by (cluster, node, namespace, pod, container) (
          rate(swaplens_container_file_refault_bytes_total{namespace=~".+"}[2m]) > 1 * 1024 * 1024
          unless on (cluster, node, namespace, pod, container) max by (cluster, node, namespace, pod, container) (
            rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m])
            or rate(swaplens_container_io_stall_seconds_total[2m])
          ) <= 0.05
        )
        * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
        topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
          ALERTS{alertname="SwaplensFileThrashing"}
          or on (cluster, node, namespace, pod) swaplens_container_info
          or on (cluster, node, namespace, pod) swaplens_container_file_refault_bytes_total
        ))
      for: 5m
      keep_firing_for: 5m
      labels:
        severity: warning
    - alert: SwaplensMemoryNearLimit
      annotations:
        description: This close to the limit, each allocation first has to drop cache or swap something
          out.
        runbook_url: docs/runbook.md#swaplensmemorynearlimit
        summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} is at
          {{ $value | humanizePercentage }} of its memory limit.
        why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
      expr: |-
        max by (cluster, node, namespace, pod, container) (
          swaplens_container_memory_working_set_bytes{namespace=~".+"} / swaplens_container_memory_limit_bytes > 0.9
          and ignoring (kind) rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m]) > 0.01
          or
          min_over_time(swaplens_container_memory_working_set_bytes{namespace=~".+"}[10m]) / swaplens_container_memory_limit_bytes > 0.95
          and swaplens_container_memory_working_set_bytes offset 10m
          unless ignoring (kind) swaplens_container_memory_stall_seconds_total{kind="some"}
        )
        * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
        topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
          ALERTS{alertname="SwaplensMemoryNearLimit"}
          or on (cluster, node, namespace, pod) swaplens_container_info
          or on (cluster, node, namespace, pod) swaplens_container_memory_limit_bytes
        ))
      for: 5m
      keep_firing_for: 5m
      labels:
        severity: warning
    - alert: SwaplensOOMImminent
      annotations:
        description: At its present growth, RAM and swap run out within 600 s.
        runbook_url: docs/runbook.md#swaplensoomimminent
        summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} has {{
          $value | humanize1024 }}B left before an OOM kill.
        why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
      expr: |-
        max by (cluster, node, namespace, pod, container) (
          swaplens_container_headroom_bytes{namespace=~".+"} < 0.1 * (swaplens_container_memory_limit_bytes < +Inf)
          and predict_linear(swaplens_container_headroom_bytes[5m], 600) < 0
          and predict_linear(swaplens_container_headroom_bytes[90s], 600) < 0
        )
        * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
        topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
          ALERTS{alertname="SwaplensOOMImminent"}
          or on (cluster, node, namespace, pod) swaplens_container_info
          or on (cluster, node, namespace, pod) swaplens_container_headroom_bytes
        ))
      for: 3m
      keep_firing_for: 2m
      labels:
        severity: warning
  - interval: 30s
    name: swaplens.inference-figures
    rules:
    - expr: |-
        sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          rate(nv_inference_compute_infer_duration_us{pod!=""}[2m]) / 1e6
        ))
        / (
          sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
            rate(nv_inference_request_success{pod!=""}[2m])
          )) > 0
        )
      record: pod:swaplens_inference_compute_seconds:mean
    - expr: |-
        sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          rate(vllm:time_to_first_token_seconds_sum{pod!=""}[2m])
          or rate(sglang:time_to_first_token_seconds_sum{pod!=""}[2m])
          or rate(nv_inference_first_response_histogram_ms_sum{pod!=""}[2m]) / 1e3
        ))
        / (
          sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
            rate(vllm:time_to_first_token_seconds_count{pod!=""}[2m])
            or rate(sglang:time_to_first_token_seconds_count{pod!=""}[2m])
            or rate(nv_inference_first_response_histogram_ms_count{pod!=""}[2m])
          )) > 0
        )
      record: pod:swaplens_inference_first_token_seconds:mean
    - expr: |-
        sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          rate(vllm:inter_token_latency_seconds_sum{pod!=""}[2m])
          or rate(vllm:time_per_output_token_seconds_sum{pod!=""}[2m])
          or rate(sglang:inter_token_latency_seconds_sum{pod!=""}[2m])
          or rate(sglang:time_per_output_token_seconds_sum{pod!=""}[2m])
          or rate(tgi_request_mean_time_per_token_duration_sum{pod!=""}[2m])
          or rate(llamacpp:tokens_predicted_seconds_total{pod!=""}[2m])
        ))
        / (
          sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
            rate(vllm:inter_token_latency_seconds_count{pod!=""}[2m])
            or rate(vllm:time_per_output_token_seconds_count{pod!=""}[2m])
            or rate(sglang:inter_token_latency_seconds_count{pod!=""}[2m])
            or rate(sglang:time_per_output_token_seconds_count{pod!=""}[2m])
            or rate(tgi_request_mean_time_per_token_duration_count{pod!=""}[2m])
            or rate(llamacpp:tokens_predicted_total{pod!=""}[2m])
          )) > 0
        )
      record: pod:swaplens_inference_token_seconds:mean
    - expr: |-
        sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          rate(vllm:num_preemptions_total{pod!=""}[2m])
          or rate(sglang:num_retracted_requests_total{pod!=""}[2m])
        ))
      record: pod:swaplens_inference_preemptions:rate
    - expr: |-
        sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          rate(vllm:generation_tokens_total{pod!=""}[2m])
          or rate(sglang:inter_token_latency_seconds_count{pod!=""}[2m])
          or rate(sglang:time_per_output_token_seconds_count{pod!=""}[2m])
          or rate(tgi_batch_inference_count{pod!=""}[2m])
          or rate(nv_inference_exec_count{pod!=""}[2m])
          or rate(llamacpp:n_decode_total{pod!=""}[2m])
        ))
      record: pod:swaplens_inference_progress:rate
    - expr: |-
        sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          rate(vllm:generation_tokens_total{pod!=""}[2m])
          or rate(sglang:generation_tokens_total{pod!=""}[2m])
          or rate(tgi_request_generated_tokens_sum{pod!=""}[2m])
          or rate(llamacpp:tokens_predicted_total{pod!=""}[2m])
        ))
      record: pod:swaplens_inference_tokens:rate
    - expr: |-
        max by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          vllm:kv_cache_usage_perc{pod!=""}
          or vllm:gpu_cache_usage_perc{pod!=""}
          or sglang:token_usage{pod!=""}
        ))
      record: pod:swaplens_inference_kv_cache_usage_ratio:max
    - expr: |-
        sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          vllm:num_requests_running{pod!=""}
          or sglang:num_running_reqs{pod!=""}
          or tgi_batch_current_size{pod!=""}
          or llamacpp:requests_processing{pod!=""}
        ))
      record: pod:swaplens_inference_requests_running:sum
    - expr: |-
        sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          vllm:num_requests_waiting{pod!=""}
          or sglang:num_queue_reqs{pod!=""}
          or tgi_queue_size{pod!=""}
          or nv_inference_pending_request_count{pod!=""}
          or llamacpp:requests_deferred{pod!=""}
        ))
      record: pod:swaplens_inference_requests_waiting:sum
  - interval: 30s
    name: swaplens.inference-slowed
    rules:
    - expr: |-
        group by (cluster, namespace, pod) (
          (
            rate(swaplens_container_swap_in_bytes_total[2m]) > 1 * 1024 * 1024
            or avg_over_time(swaplens_container_thrash_bytes_per_second[2m]) > 1 * 1024 * 1024
            unless last_over_time(swaplens_container_swap_out_bytes_total[2m])
          )
          or rate(swaplens_container_file_refault_bytes_total[2m]) > 1 * 1024 * 1024
          unless on (cluster, node, namespace, pod, container) max by (cluster, node, namespace, pod, container) (
            rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m])
            or rate(swaplens_container_io_stall_seconds_total[2m])
          ) <= 0.05
        )
      record: pod:swaplens_thrashing:group
    - expr: |-
        group by (cluster, namespace, pod) (pod:swaplens_thrashing:group)
        or group by (cluster, namespace, pod) (
          label_replace(
            label_replace(pod:swaplens_thrashing:group, "worker", "$1", "pod", "(.+)"),
            "pod", "$1", "pod", "(.+-[0-9]+)-[0-9]+"
          )
        )
      record: pod:swaplens_inference_thrashing:group
    - expr: (pod:swaplens_inference_token_seconds:mean or pod:swaplens_inference_compute_seconds:mean)
        unless on (cluster, namespace, pod) pod:swaplens_inference_thrashing:group
      record: pod:swaplens_inference_calm_seconds:mean
    - expr: |-
        last_over_time(pod:swaplens_inference_baseline_seconds:median[1h]) and on (cluster, namespace, pod) pod:swaplens_inference_thrashing:group
        or quantile_over_time(0.5, pod:swaplens_inference_calm_seconds:mean[1h])
        or last_over_time(pod:swaplens_inference_baseline_seconds:median[1h]) and on (cluster, namespace, pod) pod:swaplens_inference_progress:rate
        or max by (cluster, namespace, pod) (
          group by (cluster, namespace, workload_kind, workload, pod) (swaplens_container_info{workload!=""} and on (cluster, namespace, pod) pod:swaplens_inference_progress:rate)
          * on (cluster, namespace, workload_kind, workload) group_left ()
          max by (cluster, namespace, workload_kind, workload) (
            swaplens_container_info * on (cluster, namespace, pod) group_left () pod:swaplens_inference_baseline_seconds:median
          )
        )
      record: pod:swaplens_inference_baseline_seconds:median
    - expr: |-
        (
          pod:swaplens_inference_token_seconds:mean or pod:swaplens_inference_compute_seconds:mean
          or (last_over_time(pod:swaplens_inference_token_seconds:mean[1h]) or last_over_time(pod:swaplens_inference_compute_seconds:mean[1h]))
          and (pod:swaplens_inference_requests_waiting:sum > 0 or pod:swaplens_inference_requests_running:sum > 0)
        ) / (pod:swaplens_inference_baseline_seconds:median > 0)
      record: pod:swaplens_inference_slowdown:ratio
    - alert: SwaplensInferenceSlowed
      annotations:
        description: 'It, or a worker of its group, keeps reading pages back from swap or from files.
          The two were seen together: more load may account for a part.'
        runbook_url: docs/runbook.md#swaplensinferenceslowed
        summary: The server in {{ $labels.namespace }}/{{ $labels.pod }} {{ if $value }}is {{ printf "%.1f"
          $value }} times slower{{ else }}has stopped answering{{ end }} while it thrashes.
        why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
      expr: |-
        (
          (
            0 * (
              pod:swaplens_inference_progress:rate == 0 and (pod:swaplens_inference_requests_waiting:sum > 0 or pod:swaplens_inference_requests_running:sum > 0)
              or max by (cluster, namespace, pod) (
                up{pod!=""} == 0 and scrape_duration_seconds > 1
              ) unless pod:swaplens_inference_progress:rate
            )
            and on (cluster, namespace, pod) (
              max_over_time(pod:swaplens_inference_progress:rate[1h]) > 0 or ALERTS{alertname="SwaplensInferenceSlowed"}
            )
            or pod:swaplens_inference_slowdown:ratio >= 1.25 and pod:swaplens_inference_progress:rate offset 5m
          )
          and on (cluster, namespace, pod) pod:swaplens_inference_thrashing:group{namespace=~".+"}
        )
        * on (cluster, namespace, pod) group_left (node, workload_kind, workload)
        topk by (cluster, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
          ALERTS{alertname="SwaplensInferenceSlowed"}
          or on (cluster, namespace, pod) swaplens_container_info
          or on (cluster, namespace, pod) pod:swaplens_inference_thrashing:group
        ))
      for: 3m
      keep_firing_for: 5m
      labels:
        severity: critical
  - interval: 15s
    name: swaplens.kills
    rules:
    - expr: |-
        max by (cluster, node) (
          last_over_time(swaplens_source_last_success_timestamp_seconds{source=~"cgroups|node"}[1d] offset 10m)
        ) - 5
      record: node:swaplens_news_since_timestamp_seconds:max
    - alert: SwaplensOOMKill
      annotations:
        description: Killed at {{ $value | humanizeTimestamp }}. {{ if eq $labels.boundary "container"
          }}The container reached its memory limit. {{- else if eq $labels.boundary "pod" }}The pod reached
          the limit that its containers share. {{- else if eq $labels.boundary "allocatable" }}The node's
          pods together reached their limit. {{- else if eq $labels.boundary "unit" }}The service reached
          its memory limit. {{- else if eq $labels.boundary "node" }}The node ran out of memory. {{- else
          }}Which limit was reached is not known.{{ end }} {{ if eq $labels.swap "none" }}It had no swap
          entitlement. {{- else if eq $labels.swap "exhausted" }}Its swap entitlement was used up. {{-
          else if eq $labels.swap "device_full" }}The node's swap was full. {{- else if eq $labels.swap
          "unused" }}Swap was left, but the memory could not go there. {{- else }}Why swap did not save
          it is not known.{{ end }} (boundary={{ $labels.boundary }}, swap={{ $labels.swap }})
        runbook_url: docs/runbook.md#swaplensoomkill
        summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} was OOM-killed
          on {{ $labels.node }}.
        why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
      expr: |-
        (
          topk by (cluster, node, namespace, pod, container) (1, max by (cluster, node, namespace, pod, container, boundary, swap) (
            swaplens_container_last_oom_timestamp_seconds{namespace=~".+"}
            or on (cluster, node, namespace, pod, container) last_over_time(swaplens_container_last_oom_timestamp_seconds{namespace=~".+"}[10m])
          ))
          > on (cluster, node) group_left () (
            node:swaplens_news_since_timestamp_seconds:max
            or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_container_last_oom_timestamp_seconds{namespace=~".+"}[10m]))
          )
        )
        * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
        topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
          ALERTS{alertname="SwaplensOOMKill"}
          or on (cluster, node, namespace, pod) swaplens_container_info
          or on (cluster, node, namespace, pod) swaplens_container_last_oom_timestamp_seconds{namespace=~".+"}
        ))
      labels:
        boundary: ''
        level: container
        severity: critical
        swap: ''
    - alert: SwaplensOOMKill
      annotations:
        description: Killed at {{ $value | humanizeTimestamp }}. {{ if eq $labels.boundary "container"
          }}The container reached its memory limit. {{- else if eq $labels.boundary "pod" }}The pod reached
          the limit that its containers share. {{- else if eq $labels.boundary "allocatable" }}The node's
          pods together reached their limit. {{- else if eq $labels.boundary "unit" }}The service reached
          its memory limit. {{- else if eq $labels.boundary "node" }}The node ran out of memory. {{- else
          }}Which limit was reached is not known.{{ end }} {{ if eq $labels.swap "none" }}It had no swap
          entitlement. {{- else if eq $labels.swap "exhausted" }}Its swap entitlement was used up. {{-
          else if eq $labels.swap "device_full" }}The node's swap was full. {{- else if eq $labels.swap
          "unused" }}Swap was left, but the memory could not go there. {{- else }}Why swap did not save
          it is not known.{{ end }} (boundary={{ $labels.boundary }}, swap={{ $labels.swap }})
        runbook_url: docs/runbook.md#swaplensoomkill
        summary: A process of {{ $labels.namespace }}/{{ $labels.pod }} was OOM-killed on {{ $labels.node
          }}.
        why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
      expr: |-
        (
          topk by (cluster, node, namespace, pod) (1, max by (cluster, node, namespace, pod, boundary, swap) (
            swaplens_pod_last_oom_timestamp_seconds{namespace=~".+"}
            or on (cluster, node, namespace, pod) last_over_time(swaplens_pod_last_oom_timestamp_seconds{namespace=~".+"}[10m])
          ))
          > on (cluster, node) group_left () (
            node:swaplens_news_since_timestamp_seconds:max
            or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_pod_last_oom_timestamp_seconds{namespace=~".+"}[10m]))
          )
          unless on (cluster, node, namespace, pod)
            max by (cluster, node, namespace, pod) (last_over_time(swaplens_pod_last_oom_timestamp_seconds{namespace=~".+"}[10m]))
            <= max by (cluster, node, namespace, pod) (max_over_time(swaplens_container_last_oom_timestamp_seconds{namespace=~".+"}[15m])) + 3
        )
        * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
        topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
          ALERTS{alertname="SwaplensOOMKill"}
          or on (cluster, node, namespace, pod) swaplens_container_info
          or on (cluster, node, namespace, pod) swaplens_pod_last_oom_timestamp_seconds{namespace=~".+"}
        ))
      for: 45s
      labels:
        boundary: ''
        level: pod
        severity: critical
        swap: ''
    - alert: SwaplensOOMKill
      annotations:
        description: Killed at {{ $value | humanizeTimestamp }}. {{ if eq $labels.boundary "container"
          }}The container reached its memory limit. {{- else if eq $labels.boundary "pod" }}The pod reached
          the limit that its containers share. {{- else if eq $labels.boundary "allocatable" }}The node's
          pods together reached their limit. {{- else if eq $labels.boundary "unit" }}The service reached
          its memory limit. {{- else if eq $labels.boundary "node" }}The node ran out of memory. {{- else
          }}Which limit was reached is not known.{{ end }} {{ if eq $labels.swap "none" }}It had no swap
          entitlement. {{- else if eq $labels.swap "exhausted" }}Its swap entitlement was used up. {{-
          else if eq $labels.swap "device_full" }}The node's swap was full. {{- else if eq $labels.swap
          "unused" }}Swap was left, but the memory could not go there. {{- else }}Why swap did not save
          it is not known.{{ end }} (boundary={{ $labels.boundary }}, swap={{ $labels.swap }})
        runbook_url: docs/runbook.md#swaplensoomkill
        summary: A process of {{ $labels.unit }} was OOM-killed on {{ $labels.node }}.
      expr: |-
        topk by (cluster, node, unit) (1, max by (cluster, node, unit, boundary, swap) (
          swaplens_unit_last_oom_timestamp_seconds
          or on (cluster, node, unit) last_over_time(swaplens_unit_last_oom_timestamp_seconds[10m])
        ))
        > on (cluster, node) group_left () (
          node:swaplens_news_since_timestamp_seconds:max
          or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_unit_last_oom_timestamp_seconds[10m]))
        )
        unless on (cluster, node, unit) (
          count_values by (cluster, node, unit) ("at", last_over_time(swaplens_unit_last_oom_timestamp_seconds[10m]))
          and on (cluster, node, at) count_values by (cluster, node) ("at",
            last_over_time(swaplens_container_last_oom_timestamp_seconds[10m])
            or last_over_time(swaplens_pod_last_oom_timestamp_seconds[10m])
          )
        )
      labels:
        boundary: ''
        level: unit
        severity: critical
        swap: ''
    - alert: SwaplensOOMKill
      annotations:
        description: Killed at {{ $value | humanizeTimestamp }}. {{ if eq $labels.boundary "container"
          }}The container reached its memory limit. {{- else if eq $labels.boundary "pod" }}The pod reached
          the limit that its containers share. {{- else if eq $labels.boundary "allocatable" }}The node's
          pods together reached their limit. {{- else if eq $labels.boundary "unit" }}The service reached
          its memory limit. {{- else if eq $labels.boundary "node" }}The node ran out of memory. {{- else
          }}Which limit was reached is not known.{{ end }} {{ if eq $labels.swap "none" }}It had no swap
          entitlement. {{- else if eq $labels.swap "exhausted" }}Its swap entitlement was used up. {{-
          else if eq $labels.swap "device_full" }}The node's swap was full. {{- else if eq $labels.swap
          "unused" }}Swap was left, but the memory could not go there. {{- else }}Why swap did not save
          it is not known.{{ end }} (boundary={{ $labels.boundary }}, swap={{ $labels.swap }})
        runbook_url: docs/runbook.md#swaplensoomkill
        summary: A process of no known pod or service was OOM-killed on {{ $labels.node }}.
      expr: |-
        topk by (cluster, node) (1, max by (cluster, node, boundary, swap) (
          swaplens_node_last_oom_timestamp_seconds
          or on (cluster, node) last_over_time(swaplens_node_last_oom_timestamp_seconds[10m])
        ))
        > on (cluster, node) group_left () (
          node:swaplens_news_since_timestamp_seconds:max
          or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_node_last_oom_timestamp_seconds[10m]))
        )
        and on (cluster, node) (
          swaplens_node_last_oom_timestamp_seconds
          > on (cluster, node) group_left () (
            node:swaplens_news_since_timestamp_seconds:max
            or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_node_last_oom_timestamp_seconds[10m]))
          )
          or ALERTS{alertname="SwaplensOOMKill", level="node", alertstate="firing"}
        )
        unless on (cluster, node) (
          count_values by (cluster, node) ("at", last_over_time(swaplens_node_last_oom_timestamp_seconds[10m]))
          and on (cluster, node, at) count_values by (cluster, node) ("at",
            last_over_time(swaplens_container_last_oom_timestamp_seconds[10m])
            or last_over_time(swaplens_pod_last_oom_timestamp_seconds[10m])
            or last_over_time(swaplens_unit_last_oom_timestamp_seconds[10m])
          )
        )
      for: 45s
      labels:
        boundary: ''
        level: node
        severity: critical
        swap: ''
    - alert: SwaplensPodEvicted
      annotations:
        description: Evicted at {{ $value | humanizeTimestamp }}. The node ran short of RAM, and a higher
          limit would not have saved it.
        runbook_url: docs/runbook.md#swaplenspodevicted
        summary: The kubelet on {{ $labels.node }} evicted {{ $labels.namespace }}/{{ $labels.pod }} for
          memory.
        why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
      expr: |-
        (
          max by (cluster, node, namespace, pod) (last_over_time(swaplens_pod_last_eviction_timestamp_seconds{namespace=~".+"}[10m]))
          > on (cluster, node) group_left () (
            node:swaplens_news_since_timestamp_seconds:max
            or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_pod_last_eviction_timestamp_seconds{namespace=~".+"}[10m]))
          )
        )
        * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
        topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
          ALERTS{alertname="SwaplensPodEvicted"}
          or on (cluster, node, namespace, pod) swaplens_container_info
          or on (cluster, node, namespace, pod) swaplens_pod_last_eviction_timestamp_seconds{namespace=~".+"}
        ))
      labels:
        severity: critical
  - interval: 30s
    name: swaplens.nodes
    rules:
    - alert: SwaplensNodeMemoryPressure
      annotations:
        description: '{{ range printf "min(swaplens_node_eviction_headroom_bytes{cluster=%q,node=%q})"
          $labels.cluster $labels.node | query -}} {{ if gt .Value 0.0 }}The kubelet evicts once {{ .Value
          | humanize1024 }}B more is used. {{ else }}It has passed the kubelet''s threshold for evictions.
          {{ end }}{{ end -}} {{ range printf "count(swaplens_incident_open{cluster=%q,node=%q,cause=''node_pressure''})"
          $labels.cluster $labels.node | query -}} Containers that lose pages while under their limits:
          {{ .Value }}. {{ end }}Set requests to what pods really use, or move one.{{ $node := printf
          "cluster=%q,node=%q" $labels.cluster $labels.node -}} {{ with printf "sort_desc(topk(3, sum
          by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s} - swaplens_container_memory_request_bytes{%s}
          or swaplens_container_memory_working_set_bytes{%s}) > 0))" $node $node $node | query }} Furthest
          over their requests:{{ range $n, $pod := . }}{{ if $n }},{{ end }} {{ $pod.Labels.namespace
          }}/{{ $pod.Labels.pod }} by {{ $pod.Value | humanize1024 }}B{{ end }}. {{- else }} No pod is
          over its request.{{ end }}'
        runbook_url: docs/runbook.md#swaplensnodememorypressure
        summary: Node {{ $labels.node }} is short of memory.
        why: kubectl swaplens top --node {{ $labels.node }}
      expr: |-
        group by (cluster, node) (
          swaplens_node_eviction_headroom_bytes < 0.05 * swaplens_node_memory_total_bytes
          or swaplens_incident_open{cause="node_pressure"}
        )
      for: 2m
      keep_firing_for: 5m
      labels:
        severity: warning
    - alert: SwaplensNodeSwapLow
      annotations:
        description: An entitlement is a cap and no reservation. Once the swap is full, containers are
          killed at their memory limit with entitlement to spare.
        runbook_url: docs/runbook.md#swaplensnodeswaplow
        summary: Only {{ $value | humanizePercentage }} of the swap on {{ $labels.node }} is free.
      expr: min by (cluster, node) (swaplens_node_swap_free_bytes / (swaplens_node_swap_total_bytes >
        0)) < 0.2
      for: 5m
      keep_firing_for: 5m
      labels:
        severity: warning
    - alert: SwaplensNodeSwapIOHigh
      annotations:
        description: Every container that reads from swap on this node waits in its queue.
        runbook_url: docs/runbook.md#swaplensnodeswapiohigh
        summary: The disk under {{ $labels.device }} on {{ $labels.node }} is {{ $value | humanizePercentage
          }} busy.
      expr: |-
        max by (cluster, node, device) (
          rate(swaplens_node_swap_device_busy_seconds_total[2m]) > 0.9
          and on (cluster, node) rate(swaplens_node_swap_in_bytes_total[2m]) > 1 * 1024 * 1024
        )
      for: 5m
      keep_firing_for: 5m
      labels:
        severity: warning
    - alert: SwaplensSystemServiceSwapping
      annotations:
        description: A kubelet or runtime that waits for swap can miss heartbeats and fail probes.
        runbook_url: docs/runbook.md#swaplenssystemserviceswapping
        summary: '{{ $labels.unit }} on {{ $labels.node }} is reading {{ $value | humanize1024 }}B/s back
          from swap.'
      expr: max by (cluster, node, unit) (rate(swaplens_unit_swap_in_bytes_total{unit=~"(.+/)?(kubelet|containerd|crio|docker|runtime|k3s.*|rke2-.+|k0s.+?)([.]service)?"}[2m]))
        > 4 * 1024
      for: 5m
      keep_firing_for: 5m
      labels:
        severity: warning
    - alert: SwaplensGPUHeadroomLow
      annotations:
        description: The next allocation by any of its pods may fail. {{- range printf "sum by (namespace,
          pod) (swaplens_container_gpu_memory_bytes{gpu_uuid=%q})" $labels.gpu_uuid | query | sortByLabel
          "pod" }} {{ .Labels.namespace }}/{{ .Labels.pod }} holds {{ .Value | humanize1024 }}B.{{ end
          }}
        runbook_url: docs/runbook.md#swaplensgpuheadroomlow
        summary: Shared GPU {{ $labels.gpu_uuid }} on {{ $labels.node }} has {{ $value | humanizePercentage
          }} of its VRAM free.
      expr: |-
        min by (cluster, node, gpu_uuid) (
          1 - (swaplens_gpu_memory_used_bytes + swaplens_gpu_memory_reserved_bytes or swaplens_gpu_memory_used_bytes)
          / swaplens_gpu_memory_total_bytes
        ) < 0.05
        and count by (cluster, node, gpu_uuid) (
          group by (cluster, node, namespace, pod, gpu_uuid) (swaplens_container_gpu_memory_bytes > 0)
        ) > 1
      for: 5m
      keep_firing_for: 5m
      labels:
        severity: warning
  - interval: 30s
    name: swaplens.records
    rules:
    - expr: |-
        topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (rate(swaplens_container_file_refault_bytes_total[2m]) > 0))
        * on (cluster, node, namespace, pod, container) group_left (workload)
        topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
      record: container:swaplens_file_refault_bytes_per_second:top20
    - expr: |-
        topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (rate(swaplens_container_io_stall_seconds_total[2m]) > 0))
        * on (cluster, node, namespace, pod, container) group_left (workload)
        topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
      record: container:swaplens_io_stall_ratio:top20
    - expr: |-
        topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (swaplens_container_memory_working_set_bytes / swaplens_container_memory_limit_bytes > 0))
        * on (cluster, node, namespace, pod, container) group_left (workload)
        topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
      record: container:swaplens_memory_limit_used_ratio:top20
    - expr: |-
        topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m]) > 0))
        * on (cluster, node, namespace, pod, container) group_left (workload)
        topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
      record: container:swaplens_memory_stall_ratio:top20
    - expr: |-
        topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (swaplens_container_swap_entitlement_used_ratio > 0))
        * on (cluster, node, namespace, pod, container) group_left (workload)
        topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
      record: container:swaplens_swap_entitlement_used_ratio:top20
    - expr: |-
        topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (swaplens_container_thrash_bytes_per_second > 0))
        * on (cluster, node, namespace, pod, container) group_left (workload)
        topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
      record: container:swaplens_thrash_bytes_per_second:top20
    - expr: topk by (cluster) (20, max by (cluster, node) (1 - swaplens_node_memory_available_bytes /
        swaplens_node_memory_total_bytes))
      record: node:swaplens_memory_used_ratio:top20
    - expr: topk by (cluster) (20, max by (cluster, node) (1 - swaplens_node_swap_free_bytes / (swaplens_node_swap_total_bytes
        > 0)))
      record: node:swaplens_swap_used_ratio:top20
    - expr: topk by (cluster) (20, max by (cluster, node) (swaplens_node_thrash_bytes_per_second))
      record: node:swaplens_thrash_bytes_per_second:top20
    - expr: sum by (cluster) (max by (cluster, node) (swaplens_node_swap_total_bytes))
      record: cluster:swaplens_swap_total_bytes:sum
    - expr: sum by (cluster) (max by (cluster, node) (swaplens_node_swap_free_bytes))
      record: cluster:swaplens_swap_free_bytes:sum
    - expr: sum by (cluster) (max by (cluster, node) (swaplens_node_swap_entitled_bytes))
      record: cluster:swaplens_swap_entitled_bytes:sum
    - expr: sum by (cluster) (max by (cluster, node) (swaplens_node_thrash_bytes_per_second))
      record: cluster:swaplens_thrash_bytes_per_second:sum
    - expr: count by (cluster) (group by (cluster, node) (swaplens_build_info))
      record: cluster:swaplens_agents:count
    - expr: sum by (cluster) (1 - min by (cluster, node) (swaplens_source_up or up{job="swaplens"}))
      record: cluster:swaplens_agents_impaired:count
    - expr: |-
        sum by (cluster, boundary) (max by (cluster, node, boundary) (
          last_over_time(swaplens_node_oom_kills_total[10m]) - min_over_time(swaplens_node_oom_kills_total[10m])
        ))
      record: boundary:swaplens_oom_kills:increase10m
    - expr: |-
        sum by (cluster, boundary) (max by (cluster, node, boundary) (
          last_over_time(swaplens_node_oom_kills_total[1h]) - min_over_time(swaplens_node_oom_kills_total[1h])
        ))
      record: boundary:swaplens_oom_kills:increase1h
    - expr: |-
        topk by (cluster) (50, max by (cluster, node, namespace, pod, container, unit, boundary, swap) (
          swaplens_container_last_oom_timestamp_seconds
          or swaplens_pod_last_oom_timestamp_seconds
          or swaplens_unit_last_oom_timestamp_seconds
          or swaplens_node_last_oom_timestamp_seconds
        ))
      record: victim:swaplens_last_oom_timestamp_seconds:top50
