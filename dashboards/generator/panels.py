"""What the three dashboards are made of."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
# Matches everything where the series have no cluster label, as the variable is then empty.
CLUSTER = 'cluster="$cluster"'
GRID_WIDTH = 24

_KEEP = "${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}"
_IN_NAMESPACE = f"/d/swaplens-workload?{_KEEP}&var-namespace=${{__data.fields.namespace}}"
_COLUMN_LINKS = {
    "node": f"/d/swaplens-node?{_KEEP}&var-node=${{__data.fields.node}}",
    "workload": f"{_IN_NAMESPACE}&var-workload=${{__data.fields.workload}}&var-pod=All",
    "pod": f"{_IN_NAMESPACE}&var-workload=All&var-pod=${{__data.fields.pod}}",
}


def board(name, description, variables, rows, marks=()):
    """A dashboard. `rows` maps each heading to lines of panels, which share their line's width."""
    built = (
        dashboard.Dashboard(f"swaplens / {name.capitalize()}")
        .uid(f"swaplens-{name}")
        .description(description)
        .tags(["swaplens"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("swaplens")
            .type(model.DashboardLinkType.DASHBOARDS)
            .tags(["swaplens"])
            .include_vars(True)
            .keep_time(True)
        )
        .with_variable(
            dashboard.DatasourceVariable("datasource")
            .label("Data source")
            .type("prometheus")
            # Grafana would otherwise pick the first by name.
            .current(model.VariableOption(selected=True, text="default", value="default"))
        )
        .with_variable(variable("cluster", "swaplens_build_info"))
    )
    for item in variables:
        built.with_variable(item)
    for annotation in marks:
        built.annotation(annotation)
    for heading, lines in rows.items():
        built.with_row(dashboard.Row(heading))
        for line in lines:
            for panel in line:
                built.with_panel(panel.span(GRID_WIDTH // len(line)))
    finished = built.build()
    for number, panel in enumerate(finished.panels, 1):
        panel.id_val = number
    return finished


def variable(label, series, several=False):
    """A choice among the values that `label` has on `series`."""
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(several)
        .include_all(several)
    )


def incident_marks(selector, *levels):
    """Marks for the kills at these levels and for all other incidents, and spans for alerts."""
    kills = (f"swaplens_{level}_last_oom_timestamp_seconds{{{selector}}}" for level in levels)
    evictions = f"swaplens_pod_last_eviction_timestamp_seconds{{{selector}}}"
    # Evictions have a mark of their own, which also shows one that the agent learnt of late.
    starts = f'swaplens_incident_start_timestamp_seconds{{{selector}, cause!="eviction"}}'
    alerts = 'alertname=~"Swaplens.*(Thrashing|Slowed)", alertstate="firing"'
    return [
        _instants("OOM kill", "red", " or ".join(kills)),
        _instants("Eviction", "purple", evictions),
        _instants("Other incident", "yellow", starts).title_format("{{cause}}"),
        _marks("Thrashing or slowed", "orange", f"ALERTS{{{selector}, {alerts}}}").title_format(
            "{{alertname}}"
        ),
    ]


def _instants(name, color, seconds):
    """Marks at the times that a query gives as its values. Grafana expects milliseconds."""
    return _marks(name, color, f"1000 * ({seconds})").use_value_for_time(True).title_format(name)


def _marks(name, color, query):
    return (
        dashboard.AnnotationQuery()
        .name(name)
        .datasource(SOURCE)
        .enable(True)
        .icon_color(color)
        .expr(query)
        .step("15s")
        .use_value_for_time(False)
        .tag_keys("namespace,pod,container,unit,boundary,swap,cause")
    )


def _panel(builder, title, description, unit, warn, bad):
    levels = [(None, "green" if warn or bad else "text"), (warn, "orange"), (bad, "red")]
    steps = [model.Threshold(v, color) for i, (v, color) in enumerate(levels) if v or not i]
    return (
        builder.title(title)
        .description(description)
        .datasource(SOURCE)
        .unit(unit)
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def _query(expr, ref="A"):
    return prometheus.Dataquery().datasource(SOURCE).expr(expr).ref_id(ref)


def _setting(name, value):
    return model.DynamicConfigValue(name, value)


def number(title, description, unit, query, warn=None, bad=None):
    """One present value."""
    return (
        _panel(stat.Panel(), title, description, unit, warn, bad)
        .height(4)
        .with_target(_query(query).instant())
        .graph_mode(styles.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def graph(title, description, unit, lines, *, ceilings=None, stacked=False, warn=None, bad=None):
    """Values over time. `lines` and the dashed `ceilings` map legends to queries."""
    panel = (
        _panel(timeseries.Panel(), title, description, unit, warn, bad)
        .height(8)
        .axis_soft_min(0)  # What is left before an eviction can be less.
        .fill_opacity(60 if stacked else 8)
        .show_points(styles.VisibilityMode.NEVER)
        .axis_width(80)  # Lines the time axes of stacked panels up.
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(
            common.VizTooltipOptions()
            .mode(styles.TooltipDisplayMode.MULTI)
            .sort(styles.SortOrder.DESCENDING)
        )
    )
    if stacked:
        panel.stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL))
    if warn or bad:
        dashed = styles.GraphThresholdsStyleMode.DASHED
        panel.thresholds_style(common.GraphThresholdsStyleConfig().mode(dashed))
    queries = [*lines.items(), *(ceilings or {}).items()]
    for index, (legend, expr) in enumerate(queries):
        ref = ascii_uppercase[index]
        panel.with_target(_query(expr, ref).range().legend_format(legend))
        if index >= len(lines):
            style = [
                _setting("custom.lineStyle", {"fill": "dash", "dash": [10, 10]}),
                _setting("custom.fillOpacity", 0),
                _setting("custom.stacking", {"mode": "none"}),
            ]
            panel.override_by_query(ref, style)
    return panel


def ranking(title, description, unit, query, columns, value, warn=None, bad=None):
    """A table, highest first. Its nodes, workloads and pods link to their dashboards."""
    order = {name: index for index, name in enumerate([*columns, "Value"])}
    layout = {"indexByName": order, "renameByName": {"Value": value}}
    panel = (
        _panel(table.Panel(), title, description, "string", warn, bad)
        .height(9)
        .with_target(_query(query).instant().format(PromQueryFormat.TABLE))
        .with_transformation(_transform("filterFieldsByName", {"include": {"names": list(order)}}))
        .with_transformation(_transform("organize", layout))
        .sort_by([common.TableSortByFieldState().display_name(value).desc(True)])
        .override_by_name(
            value, [_setting("unit", unit), _setting("custom.cellOptions", {"type": "color-text"})]
        )
    )
    for column in columns:
        if url := _COLUMN_LINKS.get(column):
            links = [{"title": f"Open this {column}", "url": url}]
            panel.override_by_name(column, [_setting("links", links)])
    return panel


def _transform(name, options):
    return model.DataTransformerConfig(id_val=name, options=options)
