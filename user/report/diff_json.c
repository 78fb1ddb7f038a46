/* A diff as JSON. docs/json.md is its reference. */
#include <math.h>

#include "report/diff.h"
#include "report/json.h"

static void put_rates(yajl_gen json, const struct wait_change *change)
{
	json_uint(json, "before_wait_ns_per_s", llround(change->wait_ns_per_s[BEFORE]));
	json_uint(json, "after_wait_ns_per_s", llround(change->wait_ns_per_s[AFTER]));
	json_string(json, "trend", trend_name(wait_change_trend(change)));
}

static void put_wait_change(yajl_gen json, const struct wait_change *change)
{
	json_object_open(json, NULL);
	json_string(json, "name", change->name);
	put_rates(json, change);
	if (change->parts)
		JSON_LIST(json, "holders", change->parts->len,
			  put_wait_change(json, change->parts->pdata[i]));
	json_object_close(json);
}

static void put_finding_change(yajl_gen json, const struct finding_change *change)
{
	json_object_open(json, NULL);
	json_bool(json, "certain", change->certain);
	json_finding_fields(json, change->finding);
	json_object_close(json);
}

static void put_findings(yajl_gen json, const char *key, const GArray *changes)
{
	JSON_LIST(json, key, changes->len,
		  put_finding_change(json, &g_array_index(changes, struct finding_change, i)));
}

static void put_edge_change(yajl_gen json, const struct edge_change *change)
{
	json_object_open(json, NULL);
	json_bool(json, "certain", change->certain);
	json_edge_fields(json, change->edge);
	json_object_close(json);
}

void diff_print_json(const struct diff *diff, const struct format_options *options)
{
	const GPtrArray *locks = diff->total.parts;
	size_t top = options->filter.top ? MIN(options->filter.top, locks->len) : locks->len;
	yajl_gen json = json_report_open(options);

	json_coverage(json, "before", diff->results[BEFORE]);
	json_coverage(json, "after", diff->results[AFTER]);
	JSON_LIST(json, "notes", diff->caveats->len,
		  json_string(json, NULL, diff->caveats->pdata[i]));
	put_rates(json, &diff->total);
	JSON_LIST(json, "locks", top, put_wait_change(json, locks->pdata[i]));
	put_findings(json, "new_findings", diff->new_findings);
	put_findings(json, "fixed_findings", diff->gone_findings);
	put_findings(json, "remaining_findings", diff->kept_findings);
	JSON_LIST(json, "new_edges", diff->new_edges->len,
		  put_edge_change(json, &g_array_index(diff->new_edges, struct edge_change, i)));
	json_report_close(json, options);
}
