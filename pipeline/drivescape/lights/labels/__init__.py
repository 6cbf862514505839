"""Readers of image label formats: LISA, COCO, Pascal VOC and YOLO."""
