//! Meta-learning on folders of images, and `predict`.

use std::io::Cursor;

use image::{DynamicImage, GrayImage, ImageFormat, Luma, Rgba, RgbaImage};

use crate::files::write_images;
use crate::support::{Sandbox, number};

const RUN: &str = "run --problem meta --width 4 --features 8 --tasks 16 --test-tasks 8 --ways 2";

/// Stripes whose slope depends on the class, under a little noise.
fn stripes(class: u32, sample: u32, side: u32) -> DynamicImage {
    let level = |x: u32, y: u32| {
        let (sine, cosine) = (0.8 * class as f32).sin_cos();
        let place = (cosine * x as f32 + sine * y as f32) / side as f32;
        Luma([(120.0 + 90.0 * (15.0 * place).sin()) as u8
            + ((x * 7 + y * 13 + sample * 5) % 23) as u8])
    };
    GrayImage::from_fn(side, side, level).into()
}

fn encoded(picture: &DynamicImage, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    picture.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn write_classes(sandbox: &Sandbox, folder: &str, classes: std::ops::Range<u32>, images: u32) {
    for (class, sample) in classes.flat_map(|class| (0..images).map(move |sample| (class, sample)))
    {
        let bytes = encoded(&stripes(class, sample, 16), ImageFormat::Png);
        sandbox.write(&format!("{folder}/group/c{class}/{sample}.png"), bytes);
    }
}

#[test]
fn with_no_settings_it_improves_on_the_untrained_features_and_the_threads_change_nothing() {
    let sandbox = Sandbox::new();
    let run = "run --problem meta --test-tasks 50 --width 8";
    let untrained = sandbox.summary(&format!("{run} --rounds 0"));
    let model = sandbox.model_of(&format!("{run} --iterations 60 --threads 1"));
    let trained = sandbox.json("model/summary.json");
    let margins =
        number(&trained, "test_accuracy_margin") + number(&untrained, "test_accuracy_margin");
    assert!(
        number(&trained, "test_accuracy") - margins > number(&untrained, "test_accuracy").max(0.9)
    );
    assert_eq!(trained["tested_on"], "unseen images");
    assert_eq!(trained["partition"], "class-share:0.3");
    sandbox.write("saved.toml", sandbox.read("model/config.toml"));
    assert!(sandbox.model_of("run --config saved.toml --threads 3") == model);
}

#[test]
fn each_layout_is_found_and_says_what_is_unseen() {
    let sandbox = Sandbox::new();
    write_classes(&sandbox, "few", 0..3, 8);
    write_classes(&sandbox, "many", 0..20, 4);
    write_classes(&sandbox, "omniglot/images_background", 0..3, 6);
    write_classes(&sandbox, "omniglot/images_evaluation", 3..5, 6);
    write_images(&sandbox, "idx", '-', true);
    let record = |at: u8| [vec![at % 2], vec![at; 1024], vec![9; 2048]].concat();
    sandbox.write("cifar/data_batch_3.bin", (0..16).flat_map(record).collect::<Vec<_>>());
    for (data, parts) in [
        ("few", ["12 images of 3 classes to train on", "2-shot", "unseen images"]),
        ("many", ["16 images of 4 classes to test on", "2-shot", "unseen classes"]),
        ("omniglot", ["12 images of 2 classes to test on", "32 x 32, grey", "unseen classes"]),
        ("few --test many", ["24 images of 3 classes", "80 images of 20 classes", "unseen images"]),
        ("idx --image-size 6", ["6 x 6, grey", "2-way", "unseen images"]),
        ("cifar --architecture mlp", ["8 images of 2 classes", "32 x 32, colour", "mlp"]),
    ] {
        let text = sandbox.succeeds(&format!("{RUN} --iterations 1 --data {data}"));
        assert!(parts.iter().all(|part| text.contains(part)), "{data}: {text}");
    }
}

#[test]
fn colour_modes_and_stray_files_change_nothing() {
    let (sandbox, run) = (Sandbox::new(), format!("{RUN} --iterations 2 --data d"));
    write_classes(&sandbox, "d", 0..2, 8);
    let expected = sandbox.model_of(&run);
    let picture = |sample| stripes(0, sample, 16);
    let ink =
        RgbaImage::from_fn(16, 16, |x, y| Rgba([0, 0, 0, 255 - picture(2).to_luma8()[(x, y)][0]]));
    for (sample, saved) in
        [picture(0).to_rgb8().into(), picture(1).to_luma_alpha8().into(), ink.into()]
            .iter()
            .enumerate()
    {
        sandbox.write(&format!("d/group/c0/{sample}.png"), encoded(saved, ImageFormat::Png));
    }
    for stray in [
        "d/.DS_Store",
        "d/group/c0/._0.png",
        "d/group/c1/Thumbs.db",
        "d/__MACOSX/c/0.png",
        "d/cover.png",
    ] {
        sandbox.write(stray, "not an image");
    }
    assert!(sandbox.model_of(&run) == expected);
}

#[test]
fn bad_images_and_settings_are_named_with_their_numbers() {
    let sandbox = Sandbox::new();
    write_classes(&sandbox, "d", 0..3, 8);
    sandbox
        .write("empty/notes.txt", "")
        .write("short/data_batch_1.bin", [0; 3000])
        .write("label/data_batch_1.bin", [10; 3073]);
    for (flags, parts) in [
        ("--data d --ways 4", &["4 ways", "have 3"][..]),
        ("--data d --shots 3", &["group/c0", "3-shot", "need 6", "have 4"]),
        ("--data d --shift 17", &["shift = 17", "0 to 16"]),
        ("--data empty", &["empty", "no subfolders"]),
        ("--data short", &["data_batch_1.bin", "3000"]),
        ("--data label", &["record 0", "10"]),
        ("--data synthetic", &["folder of images"]),
        ("--ways 1", &["ways = 1"]),
        ("--tasks 4000000", &["past the limit"]),
        ("--width 4000", &["past the limit"]),
        ("--architecture resnet", &["resnet", "conv"]),
        ("--loss squared", &["--loss", "meta"]),
        ("--problem cleaning", &["--ways", "without --problem meta"]),
    ] {
        sandbox.refuses(&format!("{RUN} {flags}"), parts);
    }
    let run = format!("{RUN} --data d");
    sandbox.write("d/group/c9/0.webp", "").refuses(&run, &["c9/0.webp", "convert"]);
    let jpeg = encoded(&stripes(0, 0, 64), ImageFormat::Jpeg);
    sandbox
        .write("d/group/c9/1.jpg", &jpeg[..jpeg.len() - 100])
        .refuses(&run, &["1.jpg", "truncated"]);
    sandbox.write("d/group/c1/3.png", "<html>").refuses(&run, &["c1/3.png"]);
}

#[test]
fn predict_fits_a_head_on_a_few_images_of_any_size_and_classifies_others() {
    let sandbox = Sandbox::new();
    write_classes(&sandbox, "d", 0..3, 8);
    sandbox.succeeds(&format!("{RUN} --iterations 5 --data d --out run"));
    for (name, class) in [("=steep", 5), ("flat, mostly", 7)] {
        sandbox.write(
            &format!("mine/{name}/a.PNG"),
            encoded(&stripes(class, 0, 90), ImageFormat::Png),
        );
        sandbox
            .write(&format!("new/{class}.jpg"), encoded(&stripes(class, 1, 40), ImageFormat::Jpeg));
    }
    let text = sandbox.succeeds("predict run new --examples mine");
    let starts =
        ["file,prediction,probability", "new/5.jpg,'=steep,0.", "new/7.jpg,\"flat, mostly\",0."];
    assert!(
        text.lines().count() == 3
            && text.lines().zip(starts).all(|(line, start)| line.starts_with(start)),
        "{text}"
    );

    sandbox.succeeds("run --rounds 1 --out linear");
    let model = std::fs::read(sandbox.path("run/model.safetensors")).unwrap();
    let key = br#"format_version\":"#;
    let mut newer = model.clone();
    newer[model.windows(key.len()).position(|window| window == key).unwrap() + key.len()] = b'9';
    sandbox.write("newer", newer).write("cut", &model[..model.len() / 2]);
    for (line, parts) in [
        ("run new", &["--examples"][..]),
        ("run gone.png --examples mine", &["gone.png"]),
        ("run new --examples new", &["no subfolders"]),
        ("linear new --examples mine", &["regularization"]),
        ("newer new --examples mine", &["version 9"]),
        ("cut new --examples mine", &["cut", "model"]),
    ] {
        sandbox.refuses(&format!("predict {line}"), parts);
    }
}
