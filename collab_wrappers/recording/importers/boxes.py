"""Bounding boxes, as in the MOTChallenge format, converted to positions."""

import numpy as np

from collab_wrappers.recording.importers import cells, names
from collab_wrappers.recording.importers.sheet import Sheet


def convert_boxes(sheet: Sheet, notes: list[str]) -> Sheet:
    """Replace the boxes in `sheet` by their centres, unless it has positions other than MOT's -1."""
    if not (box_columns := names.find_box_columns(sheet.header)):
        return sheet
    coordinates = enumerate(map(names.parse_coordinate, sheet.header))
    axis_columns = [index for index, axis in coordinates if axis and names.is_position(axis.owner)]
    axes = (cells.parse_numbers(sheet, index) for index in axis_columns)
    if any((np.nan_to_num(values, nan=-1) != -1).any() for values in axes):
        return sheet
    left, top, width, height = (cells.parse_numbers(sheet, index) for index in box_columns)
    centres = np.where((width > 0) & (height > 0), [left + width / 2, top + height / 2], np.nan)
    kept = [index for index in range(len(sheet.header)) if index not in box_columns + axis_columns]
    header, columns = [sheet.header[i] for i in kept], [sheet.columns[i] for i in kept]
    for index, name in enumerate(header):
        if names.to_key(name) == "id":  # MOT's id is -1 for a detection that belongs to no track.
            unassigned = np.isin(np.asarray(columns[index], str), ("-1", "-1.0"))
            columns[index] = np.where(unassigned, "", np.asarray(columns[index], str)).tolist()
    if (note := "Positions are the centres of the bounding boxes.") not in notes:
        notes.append(note)
    return sheet._replace(header=[*header, "x", "y"], columns=[*columns, *centres], preamble=[])
