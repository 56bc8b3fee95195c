package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) fetchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "fetch PEER/NAME...",
		Short: "Ask for the originals of previews",
		Long: `Ask for the originals of previews, by name, by folder or by the path of the preview.

It returns once the request is stored. A peer that sleeps gets it when it wakes, and the originals
arrive in the inbox like any other files.`,
		Example: "  edgectl inbox --previews\n  edgectl fetch cam7/camera/0042.jpg",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.call(func(ctx context.Context, c client, names []string) error {
			res, err := c.FetchOriginals(ctx, &adminv1.FetchOriginalsRequest{Names: names})
			if err != nil {
				return err
			}
			text := fmt.Sprintf("Asked for %s, %s", plural(res.Files, "original"), size(res.Bytes))
			if res.Gone > 0 {
				text += fmt.Sprintf("; the peer no longer has %d more", res.Gone)
			}
			return a.print(res, "%s.", text)
		}),
	}
}

func (a *app) discardCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "discard PEER/NAME...",
		Short: "Turn down the originals of previews",
		Long: `Turn down the originals of previews, by name, by folder or by the path of the preview.
A folder leaves out those that are asked for or on their way.

It returns once that is stored. The peer then lets go of each original, and its preview goes.
A watch with --delete also deletes the source, once each of its destinations has fetched or
discarded it. That cannot be undone.`,
		Example: "  edgectl fetch cam7/camera/0042.jpg\n  edgectl discard cam7/camera",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.call(func(ctx context.Context, c client, names []string) error {
			res, err := c.DiscardOriginals(ctx, &adminv1.DiscardOriginalsRequest{Names: names})
			if err != nil {
				return err
			}
			text := fmt.Sprintf("Discarded %s, %s", plural(res.Files, "original"), size(res.Bytes))
			if res.Spared > 0 {
				text += fmt.Sprintf("; %d more will still come", res.Spared)
			}
			if res.Gone > 0 {
				text += fmt.Sprintf("; removed %s that had no original left", plural(res.Gone, "preview"))
			}
			return a.print(res, "%s.", text)
		}),
	}
}

func (a *app) listPreviews(ctx context.Context, c client, filter *adminv1.Filter, asCSV bool) error {
	stream, err := c.ListPreviews(ctx, &adminv1.ListPreviewsRequest{Filter: filter})
	if err != nil {
		return err
	}
	if asCSV {
		return printCSV(previewColumns, func(print func([]string) error) error {
			return each(stream, func(res *adminv1.ListPreviewsResponse) error { return print(previewRow(res.Preview)) })
		})
	}
	var previews []*adminv1.Preview
	if err := each(stream, func(res *adminv1.ListPreviewsResponse) error {
		previews = append(previews, res.Preview)
		return nil
	}); err != nil {
		return err
	}
	return printList(a, previews, "No previews.", []string{"FILE", "SIZE", "TAKEN", "CHANGE", "STATE", "PREVIEW"}, func(p *adminv1.Preview) []string {
		where := orDash(p.Path)
		if p.Reason != "" {
			where += " (" + p.Reason + ")"
		}
		return []string{p.Peer + "/" + p.Name, size(p.Bytes), takenCell(p.Taken, p.TakenSource), orDash(score(p.Change)), p.State, where}
	})
}

func (a *app) removePreviews(ctx context.Context, c client, names []string) error {
	res, err := c.RemovePreviews(ctx, &adminv1.RemovePreviewsRequest{Names: names})
	if err != nil {
		return err
	}
	return a.print(res, "Removed %s.", plural(res.Files, "preview"))
}
